#include "symbols/symbol_table.h"

#include "binary/elf_symbols.h"
#include "symbols/short_name.h"

namespace addrtop {

void SymbolTable::read(const ElfFile& file) {
  for_each_loaded_symbol(file, [this](const char* name, const GElf_Sym& symbol) {
    const int type = GELF_ST_TYPE(symbol.st_info);
    const Entry entry{texts_.size(), GELF_ST_BIND(symbol.st_info) == STB_LOCAL};
    if (type == STT_FUNC || type == STT_GNU_IFUNC) {
      // Assembly may lack a size. Then only the first byte is known to be the function's.
      functions_.add(symbol.st_value, symbol.st_value + std::max<u64>(symbol.st_size, 1), entry);
    } else if (type == STT_OBJECT) {
      variables_.add(symbol.st_value, symbol.st_value + symbol.st_size, entry);
    } else {
      return;
    }
    texts_.append(name) += '\0';
  });

  // Of aliases, the one that programs use: malloc, not __libc_malloc or __GI___libc_malloc.
  const auto merit = [this](const Entry& entry) {
    std::string_view name = &texts_[entry.text];
    name = name.substr(0, name.find('@'));
    return std::tuple{!entry.is_local, ~name.find_first_not_of('_'), name};
  };
  functions_.sort(merit);
  variables_.sort(merit);
}

void SymbolTable::list_names(UsedNames& used) const {
  for (const auto& function : functions_.all()) used.add(function.value.name);
  for (const auto& variable : variables_.all()) used.add(variable.value.name);
}

std::optional<SymbolTable::Symbol> SymbolTable::find(SortedRanges<Entry>& symbols, u64 address) {
  auto* range = symbols.find(address);
  if (range == nullptr) return {};
  Entry& entry = range->value;
  if (!entry.name) entry.name = names_.intern(short_name(&texts_[entry.text]));
  return Symbol{range->start, range->end, *entry.name};
}

}  // namespace addrtop
