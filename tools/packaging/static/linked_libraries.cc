// The static program has inside it the libraries that the ordinary one loads on first use. It must
// load none of the host's, which were built for another C library.
#include <capstone/capstone.h>
#include <microhttpd.h>
#include <nss.h>
#include <perfmon/pfmlib.h>

#include <map>
#include <string_view>

namespace {

// Otherwise glibc would load the modules that the host's nsswitch.conf names.
[[gnu::constructor]] void keep_to_built_in_name_services() {
  for (const char* database : {"passwd", "group", "initgroups", "services"})
    ::__nss_configure_lookup(database, "files");
  ::__nss_configure_lookup("hosts", "files dns");
}

#define LINKED(function) \
  { #function, reinterpret_cast < void*>(&(function)) }

std::map<std::string_view, void*>& linked_functions() {
  static std::map<std::string_view, void*> functions{LINKED(MHD_start_daemon),
                                                     LINKED(MHD_run_wait),
                                                     LINKED(MHD_stop_daemon),
                                                     LINKED(MHD_get_connection_info),
                                                     LINKED(MHD_create_response_from_buffer),
                                                     LINKED(MHD_add_response_header),
                                                     LINKED(MHD_queue_response),
                                                     LINKED(MHD_destroy_response),
                                                     LINKED(pfm_initialize),
                                                     LINKED(pfm_strerror),
                                                     LINKED(pfm_get_os_event_encoding),
                                                     LINKED(pfm_get_pmu_info),
                                                     LINKED(pfm_get_event_info),
                                                     LINKED(pfm_get_event_attr_info),
                                                     LINKED(pfm_get_event_next),
                                                     LINKED(cs_open),
                                                     LINKED(cs_disasm),
                                                     LINKED(cs_free),
                                                     LINKED(cs_close)};
  return functions;
}

}  // namespace

// The linker's --wrap sends every call of dlopen and dlsym here.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void* __wrap_dlopen(const char* file, int /*flags*/) {
  const std::string_view name = file != nullptr ? file : "";
  return name.starts_with("libmicrohttpd.") || name.starts_with("libcapstone.") ||
                 name.starts_with("libpfm.")
             ? &linked_functions()
             : nullptr;
}

extern "C" void* __wrap_dlsym(void* /*library*/, const char* name) {
  const auto found = linked_functions().find(name);
  return found == linked_functions().end() ? nullptr : found->second;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
