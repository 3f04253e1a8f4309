#include "symbols/symbol_table.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include "symbols/short_name.h"

namespace addrtop {
namespace {

// We have chosen the file already, and libdwfl's search would open whatever a path leads to.
int find_no_debug_file(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/,
                       Dwarf_Addr /*base*/, const char* /*path*/, const char* /*link*/,
                       GElf_Word /*checksum*/, char** /*found*/) {
  return -1;
}

}  // namespace

// Through libdwfl, which also knows the compressed tables of .gnu_debugdata, and files without
// section headers.
void SymbolTable::read(const ElfFile& file) {
  static constexpr Dwfl_Callbacks callbacks{nullptr, find_no_debug_file, nullptr, nullptr};
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> reader(dwfl_begin(&callbacks), dwfl_end);
  const int copy = reader ? ::fcntl(file.fd(), F_DUPFD_CLOEXEC, 0) : -1;
  if (copy < 0) return;
  Dwfl_Module* module = dwfl_report_elf(reader.get(), "", "", copy, 0, true);
  if (module == nullptr) {
    ::close(copy);
    return;
  }
  dwfl_report_end(reader.get(), nullptr, nullptr);

  const int count = dwfl_module_getsymtab(module);
  for (int index = 1; index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    GElf_Word section = SHN_UNDEF;
    const char* name =
        dwfl_module_getsym_info(module, index, &symbol, &address, &section, nullptr, nullptr);
    const bool is_loaded = section != SHN_UNDEF && section != SHN_ABS && section != ~GElf_Word{0};
    if (name == nullptr || name[0] == '\0' || !is_loaded) continue;
    const int type = GELF_ST_TYPE(symbol.st_info);
    const Entry entry{texts_.size(), GELF_ST_BIND(symbol.st_info) == STB_LOCAL};
    if (type == STT_FUNC || type == STT_GNU_IFUNC) {
      // Assembly may lack a size. Then only the first byte is known to be the function's.
      functions_.add(symbol.st_value, symbol.st_value + std::max<u64>(symbol.st_size, 1), entry);
    } else if (type == STT_OBJECT) {
      variables_.add(symbol.st_value, symbol.st_value + symbol.st_size, entry);
    } else {
      continue;
    }
    texts_.append(name) += '\0';
  }

  // Of aliases, the one that programs use: malloc, not __libc_malloc or __GI___libc_malloc.
  const auto merit = [this](const Entry& entry) {
    std::string_view name = &texts_[entry.text];
    name = name.substr(0, name.find('@'));
    return std::tuple{!entry.is_local, ~name.find_first_not_of('_'), name};
  };
  functions_.sort(merit);
  variables_.sort(merit);
}

std::optional<SymbolTable::Symbol> SymbolTable::find(SortedRanges<Entry>& symbols, u64 address) {
  auto* range = symbols.find(address);
  if (range == nullptr) return {};
  Entry& entry = range->value;
  if (!entry.name) entry.name = names_.intern(short_name(&texts_[entry.text]));
  return Symbol{range->start, range->end, *entry.name};
}

}  // namespace addrtop
