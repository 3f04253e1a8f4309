#include "symbols/variable_origin.h"

#include "symbols/namesakes.h"

namespace addrtop {

std::string origin_of_variable(const ElfFile& file, u64 start, bool is_thread_local) {
  const ElfFile::Handle elf = file.passing_handle();
  Elf_Scn* section = section_of(elf.get(), ".symtab");
  GElf_Shdr header;
  if (gelf_getshdr(section, &header) == nullptr) return {};
  Elf_Data* table = elf_getdata(section, nullptr);
  const auto text_at = [&](std::size_t offset) {
    const char* text = elf_strptr(elf.get(), header.sh_link, offset);
    return std::string_view(text != nullptr ? text : "");
  };
  // Collects the variables that pass a test, which gets their symbols.
  const auto variables_that = [&](const auto& passes) {
    std::vector<Namesake> found;
    u32 file_number = 0;
    std::size_t file_name = 0;
    GElf_Sym symbol;
    for (int index = 0; gelf_getsym(table, index, &symbol) != nullptr; ++index) {
      const int type = GELF_ST_TYPE(symbol.st_info);
      if (type == STT_FILE) {
        ++file_number;
        file_name = symbol.st_name;
      }
      if (type != (is_thread_local ? STT_TLS : STT_OBJECT) || symbol.st_shndx == SHN_UNDEF ||
          symbol.st_size == 0 || !passes(symbol))
        continue;
      const bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL &&
                            GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT;
      found.push_back({text_at(symbol.st_name), true, is_local, file_number, text_at(file_name)});
    }
    return found;
  };
  const auto own = variables_that([start](const GElf_Sym& each) { return each.st_value == start; });
  if (own.empty()) return {};
  const std::string_view stem = stem_of(own[0].symbol);
  return origin_among(own[0], variables_that([&](const GElf_Sym& each) {
                        return stem_of(text_at(each.st_name)) == stem;
                      }));
}

}  // namespace addrtop
