#include "binary/elf_symbols.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <algorithm>

namespace addrtop {
namespace {

// We have chosen the file already, and libdwfl's search would open whatever a path leads to.
int find_no_debug_file(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/,
                       Dwarf_Addr /*base*/, const char* /*path*/, const char* /*link*/,
                       GElf_Word /*checksum*/, char** /*found*/) {
  return -1;
}

bool is_own_function(const GElf_Sym& symbol) {
  return GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF;
}

bool is_own_address(const GElf_Sym& symbol) {
  const int type = GELF_ST_TYPE(symbol.st_info);
  return (type == STT_FUNC || type == STT_OBJECT) && symbol.st_shndx != SHN_UNDEF;
}

// Visits the relocations of the GOT's slots, each with its symbol, which may be the empty one.
template <typename Visit>
void for_each_slot(Elf* elf, const Visit& visit) {
  std::array<GElf_Shdr, 2> tables{};
  gelf_getshdr(section_of(elf, ".got"), &tables[0]);
  gelf_getshdr(section_of(elf, ".got.plt"), &tables[1]);
  Elf_Data* symbols = elf_getdata(section_of(elf, ".dynsym"), nullptr);
  for (const char* name : {".rela.plt", ".rela.dyn"}) {
    Elf_Data* relocations = elf_getdata(section_of(elf, name), nullptr);
    GElf_Rela entry;
    for (int index = 0; gelf_getrela(relocations, index, &entry) != nullptr; ++index) {
      const auto has_it = [&entry](const GElf_Shdr& table) {
        return entry.r_offset - table.sh_addr < table.sh_size;
      };
      if (std::ranges::none_of(tables, has_it)) continue;
      GElf_Sym symbol{};
      gelf_getsym(symbols, static_cast<int>(GELF_R_SYM(entry.r_info)), &symbol);
      visit(entry, symbol);
    }
  }
}

}  // namespace

void for_each_function_symbol(const ElfFile& file,
                              const std::function<void(const FunctionSymbol&)>& visit) {
  const ElfFile::Handle elf = file.passing_handle();
  u64 bytes_left = file.reading_limit();
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_size > bytes_left) continue;
    if (header.sh_type != SHT_DYNSYM && header.sh_type != SHT_SYMTAB) continue;
    bytes_left -= header.sh_size;
    Elf_Data* table = elf_getdata(section, nullptr);
    FunctionSymbol symbol{{}, elf.get(), header.sh_link};
    for (int index = 0; gelf_getsym(table, index, &symbol.entry) != nullptr; ++index) {
      if (is_own_function(symbol.entry)) visit(symbol);
    }
  }
}

void for_each_loaded_symbol(const ElfFile& file,
                            const std::function<void(const char* name, const GElf_Sym&)>& visit) {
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
    if (name != nullptr &&
        ((name[0] != '\0' && is_loaded) || GELF_ST_TYPE(symbol.st_info) == STT_FILE))
      visit(name, symbol);
  }
}

std::unordered_map<u64, u64> own_addresses_by_slot(const ElfFile& file) {
  const u64 relative =
      file.is_made_for(arm64_architecture) ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE;
  std::unordered_map<u64, u64> addresses;
  for_each_slot(file.passing_handle().get(), [&](const GElf_Rela& entry, const GElf_Sym& symbol) {
    if (GELF_R_TYPE(entry.r_info) == relative) {
      addresses[entry.r_offset] = static_cast<u64>(entry.r_addend);
    } else if (is_own_address(symbol)) {
      addresses[entry.r_offset] = symbol.st_value;
    }
  });
  return addresses;
}

std::unordered_map<u64, std::string> symbols_by_slot(const ElfFile& file) {
  const ElfFile::Handle elf = file.passing_handle();
  GElf_Shdr table{};
  gelf_getshdr(section_of(elf.get(), ".dynsym"), &table);
  std::unordered_map<u64, std::string> names;
  for_each_slot(elf.get(), [&](const GElf_Rela& entry, const GElf_Sym& symbol) {
    const char* name = elf_strptr(elf.get(), table.sh_link, symbol.st_name);
    if (name != nullptr && name[0] != '\0') names[entry.r_offset] = name;
  });
  return names;
}

}  // namespace addrtop
