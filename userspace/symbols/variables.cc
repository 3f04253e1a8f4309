#include "symbols/variables.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <cstdlib>
#include <memory>

#include "binary/mapped_file.h"

namespace addrtop {
namespace {

struct Search {
  u32 pid;
  std::string_view name;
  std::optional<Variable> found;
};

bool is_called(const char* symbol, std::string_view name) {
  const std::string_view text = symbol;
  if (text.substr(0, text.find('@')) == name) return true;
  if (!text.starts_with("_Z")) return false;
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  if (!demangled) return false;
  std::string_view plain = demangled.get();
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  if (plain != name && plain.starts_with(unnamed)) plain.remove_prefix(unnamed.size());
  return plain == name;
}

// libdwfl's own search would open whatever the path leads to by now, and outside the container.
int open_module(Dwfl_Module* /*module*/, void** data, const char* path, Dwarf_Addr /*start*/,
                char** /*found_path*/, Elf** /*found*/) {
  if (!is_path_on_disk(path)) return -1;
  auto file = open_regular_file(open_root(static_cast<Search*>(*data)->pid), path);
  // The paths of a process in a chroot start at our root.
  if (!file) file = open_regular_file(path);
  return file ? ::fcntl(file.get(), F_DUPFD_CLOEXEC, 0) : -1;
}

int search_module(Dwfl_Module* module, void** data, const char* /*name*/, Dwarf_Addr /*start*/,
                  void* context) {
  auto& search = *static_cast<Search*>(context);
  *data = context;
  const int count = dwfl_module_getsymtab(module);
  for (int index = 1; index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    GElf_Word section = SHN_UNDEF;
    const char* name =
        dwfl_module_getsym_info(module, index, &symbol, &address, &section, nullptr, nullptr);
    if (name == nullptr || section == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_OBJECT)
      continue;
    if (is_called(name, search.name)) {
      search.found = Variable{address, symbol.st_size};
      return DWARF_CB_ABORT;
    }
  }
  return DWARF_CB_OK;
}

}  // namespace

std::optional<Variable> find_variable(u32 pid, std::string_view name) {
  static constexpr Dwfl_Callbacks callbacks{open_module, dwfl_build_id_find_debuginfo, nullptr,
                                            nullptr};
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> process(dwfl_begin(&callbacks), dwfl_end);
  if (!process || dwfl_linux_proc_report(process.get(), static_cast<pid_t>(pid)) != 0) return {};
  dwfl_report_end(process.get(), nullptr, nullptr);
  Search search{pid, name, {}};
  dwfl_getmodules(process.get(), search_module, &search, 0);
  return search.found;
}

}  // namespace addrtop
