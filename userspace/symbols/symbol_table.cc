#include "symbols/symbol_table.h"

#include "binary/elf_symbols.h"
#include "binary/go_functions.h"
#include "symbols/plt_stubs.h"
#include "symbols/short_name.h"

namespace addrtop {

SymbolTable::Entry SymbolTable::add_text(std::string_view name, bool is_local) {
  const Entry entry{texts_.size(), is_local};
  texts_.append(name) += '\0';
  return entry;
}

void SymbolTable::read(const Binary& binary, const ElfFile& source) {
  for_each_loaded_symbol(source, [this](const char* name, const GElf_Sym& symbol) {
    const int type = GELF_ST_TYPE(symbol.st_info);
    const bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
    if (type == STT_FUNC || type == STT_GNU_IFUNC) {
      // Assembly may lack a size. Then only the first byte is known to be the function's.
      functions_.add(symbol.st_value, symbol.st_value + std::max<u64>(symbol.st_size, 1),
                     add_text(name, is_local));
    } else if (type == STT_OBJECT) {
      variables_.add(symbol.st_value, symbol.st_value + symbol.st_size, add_text(name, is_local));
    }
  });
  for_each_plt_stub(binary, [this](std::string_view target, Bounds stub) {
    Entry entry = add_text(target, false);
    entry.is_stub = true;
    functions_.add(stub.start, stub.start + stub.size, entry);
  });
  if (!source.has_symbols()) {
    const GoFunctions functions(source);
    for (u64 index = 0; index < functions.size(); ++index) {
      const auto [start, end, name] = functions[index];
      functions_.add(start, end, add_text(name, false));
    }
  }

  // Of aliases, the one that programs use: malloc, not __libc_malloc or __GI___libc_malloc.
  const auto merit = [this](const Entry& entry) {
    std::string_view name = &texts_[entry.text];
    name = name.substr(0, name.find('@'));
    return std::tuple{entry.is_stub, !entry.is_local, ~name.find_first_not_of('_'), name};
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
  if (!entry.name)
    entry.name = names_.intern(short_name(&texts_[entry.text]) + (entry.is_stub ? "@plt" : ""));
  return Symbol{range->start, range->end, *entry.name};
}

}  // namespace addrtop
