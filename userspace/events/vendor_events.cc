#include <fmt/format.h>

// Keeps out libpfm4's own copy of the kernel's header, which defines the same types.
#define __PERFMON_PERF_EVENT_H__  // NOLINT(bugprone-reserved-identifier)
#include <perfmon/pfmlib_perf_event.h>

#include "events/event_names.h"
#include "model/error.h"
#include "model/text.h"
#include "system/late_library.h"

namespace addrtop {
namespace {

// Linked, its tables for every CPU would cost each run 2 MiB and the time to relocate them.
struct Libpfm {
  LateLibrary library{"libpfm.so.4"};
  ADDRTOP_LATE_FUNCTION(pfm_initialize);
  ADDRTOP_LATE_FUNCTION(pfm_strerror);
  ADDRTOP_LATE_FUNCTION(pfm_get_os_event_encoding);
  ADDRTOP_LATE_FUNCTION(pfm_get_pmu_info);
  ADDRTOP_LATE_FUNCTION(pfm_get_event_info);
  ADDRTOP_LATE_FUNCTION(pfm_get_event_attr_info);
  ADDRTOP_LATE_FUNCTION(pfm_get_event_next);
  bool knows_cpu = library.has_all() && pfm_initialize() == PFM_SUCCESS;
};

const Libpfm& libpfm() {
  static const Libpfm loaded;
  return loaded;
}

// libpfm4 4.13 gives Sapphire Rapids' store event a unit mask that the kernel does not know.
void correct_store_event(const std::string& name, perf_event_attr& attr) {
  const bool is_store_sample = lower_case(name).find("store_sample") != std::string::npos;
  if (is_store_sample && (attr.config & 0xffff) == 0x03cd) attr.config ^= 0x03cd ^ 0x02cd;
}

void add_event(int index, std::vector<VendorEvent>& events) {
  pfm_event_info_t event{};
  event.size = sizeof event;
  if (libpfm().pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS) return;
  const std::size_t before = events.size();
  for (int number = 0; number < event.nattrs; ++number) {
    pfm_event_attr_info_t mask{};
    mask.size = sizeof mask;
    if (libpfm().pfm_get_event_attr_info(index, number, PFM_OS_NONE, &mask) == PFM_SUCCESS &&
        mask.type == PFM_ATTR_UMASK) {
      events.push_back(
          {fmt::format("{}:{}", event.name, mask.name), mask.desc != nullptr ? mask.desc : ""});
    }
  }
  if (events.size() == before) {
    events.push_back({event.name, event.desc != nullptr ? event.desc : ""});
  }
}

}  // namespace

bool has_vendor_names() { return libpfm().library.has_all(); }

std::optional<perf_event_attr> encode_vendor_event(const std::string& name) {
  if (!libpfm().knows_cpu) return {};
  perf_event_attr attr{};
  attr.size = sizeof attr;
  pfm_perf_encode_arg_t argument{};
  argument.attr = &attr;
  argument.size = sizeof argument;
  const int result = libpfm().pfm_get_os_event_encoding(
      name.c_str(), PFM_PLM0 | PFM_PLM3 | PFM_PLMH, PFM_OS_PERF_EVENT_EXT, &argument);
  if (result == PFM_ERR_NOTFOUND) return {};
  if (result != PFM_SUCCESS) {
    throw usage_error(
        fmt::format("cannot encode the event '{}': {}", name, libpfm().pfm_strerror(result)),
        fmt::format("'addrtop list {}' shows its forms", name.substr(0, name.find_first_of(":."))));
  }
  // libpfm4 leaves out guests unless told otherwise, which no other way to name an event does.
  if (name.find(":mh") == std::string::npos) attr.exclude_guest = 0;
  correct_store_event(name, attr);
  return attr;
}

std::vector<VendorEvent> vendor_events() {
  std::vector<VendorEvent> events;
  if (!libpfm().knows_cpu) return events;
  for (int number = PFM_PMU_NONE; number < PFM_PMU_MAX; ++number) {
    pfm_pmu_info_t table{};
    table.size = sizeof table;
    if (libpfm().pfm_get_pmu_info(static_cast<pfm_pmu_t>(number), &table) != PFM_SUCCESS) continue;
    if (table.is_present == 0 || table.type != PFM_PMU_TYPE_CORE) continue;
    for (int index = table.first_event; index != -1; index = libpfm().pfm_get_event_next(index)) {
      add_event(index, events);
    }
  }
  return events;
}

}  // namespace addrtop
