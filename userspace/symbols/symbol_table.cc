#include "symbols/symbol_table.h"

#include <fmt/format.h>

#include "binary/elf_symbols.h"
#include "symbols/plt_stubs.h"
#include "symbols/short_name.h"

namespace addrtop {

SymbolTable::Entry SymbolTable::add_text(std::string_view name, bool is_local) {
  const Entry entry{texts_.size(), is_local, false, static_cast<u32>(files_.size() - 1)};
  texts_.append(name) += '\0';
  return entry;
}

void SymbolTable::read(const ElfFile& source) {
  for_each_loaded_symbol(source, [this](const char* name, const GElf_Sym& symbol) {
    const int type = GELF_ST_TYPE(symbol.st_info);
    const bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL &&
                          GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT;
    if (type == STT_FILE) {
      files_.emplace_back(name);
    } else if (type == STT_FUNC || type == STT_GNU_IFUNC) {
      // Assembly may lack a size. Then only the first byte is known to be the function's.
      functions_.ranges.add(symbol.st_value, symbol.st_value + std::max<u64>(symbol.st_size, 1),
                            add_text(name, is_local));
    } else if (type == STT_OBJECT || type == STT_TLS) {
      (type == STT_TLS ? thread_locals_ : variables_)
          .ranges.add(symbol.st_value, symbol.st_value + symbol.st_size, add_text(name, is_local));
    }
  });
  for_each_plt_stub(binary_, [this](std::string_view target, Bounds stub) {
    Entry entry = add_text(target, false);
    entry.is_stub = true;
    functions_.ranges.add(stub.start, stub.start + stub.size, entry);
  });

  // Of aliases, the one that programs use: malloc, not __libc_malloc or __GI___libc_malloc.
  const auto merit = [this](const Entry& entry) {
    std::string_view name = &texts_[entry.text];
    name = name.substr(0, name.find('@'));
    return std::tuple{entry.is_stub, !entry.is_local, ~name.find_first_not_of('_'), name};
  };
  functions_.ranges.sort(merit);
  variables_.ranges.sort(merit);
  thread_locals_.ranges.sort(merit);
}

void SymbolTable::list_names(UsedNames& used) const {
  for (const Table* table : {&functions_, &variables_}) {
    for (const auto& symbol : table->ranges.all()) {
      used.add(symbol.value.name);
      if (symbol.value.name) used.add(symbol.value.full_name);
    }
  }
}

std::optional<SymbolTable::Symbol> SymbolTable::function_at(u64 address) {
  if (const auto symbol = find(functions_, address)) return symbol;
  const GoFunctions& go = binary_.go_functions();
  const auto function = go.find(address);
  if (!function) return {};
  const u32 name = names_.intern(short_name(go.name_of(*function)));
  const auto [start, size] = go.bounds_of(*function);
  return Symbol{start, start + size, name, name};
}

std::optional<SymbolTable::Symbol> SymbolTable::find(Table& table, u64 address) {
  auto* range = table.ranges.find(address);
  if (range == nullptr) return {};
  Entry& entry = range->value;
  if (!entry.name) {
    const Namesake own = as_namesake(table, entry);
    const std::string name = short_name(own.symbol) + (entry.is_stub ? "@plt" : "");
    const bool may_be_static = own.is_local || own.symbol.find('.') != std::string_view::npos;
    const std::string origin =
        may_be_static ? origin_among(own, namesakes_of(table, own.symbol)) : "";
    entry.name = names_.intern(name);
    entry.full_name =
        origin.empty() ? *entry.name : names_.intern(fmt::format("{} ({})", name, origin));
  }
  return Symbol{range->start, range->end, *entry.name, entry.full_name};
}

std::string SymbolTable::origin_of_variable(u64 address, bool is_thread_local) {
  Table& table = is_thread_local ? thread_locals_ : variables_;
  const auto* range = table.ranges.find(address);
  if (range == nullptr) return {};
  const Namesake own = as_namesake(table, range->value);
  return origin_among(own, namesakes_of(table, own.symbol));
}

bool SymbolTable::has_several_functions(std::string_view name) {
  const std::vector<Namesake> all = namesakes_of(functions_, name);
  return std::ranges::any_of(
      all, [&all](const Namesake& one) { return !origin_among(one, all).empty(); });
}

Namesake SymbolTable::as_namesake(const Table& table, const Entry& entry) const {
  return {&texts_[entry.text], table.has_variables, entry.is_local, entry.file, files_[entry.file]};
}

std::vector<Namesake> SymbolTable::namesakes_of(Table& table, std::string_view symbol) {
  const auto hash_of = [](std::string_view text) {
    return std::hash<std::string_view>{}(stem_of(text));
  };
  const auto& all = table.ranges.all();
  if (table.stems.empty()) {
    for (u32 index = 0; index < all.size(); ++index) {
      if (!all[index].value.is_stub)
        table.stems.emplace_back(hash_of(&texts_[all[index].value.text]), index);
    }
    std::ranges::sort(table.stems);
  }
  std::vector<Namesake> found;
  const std::size_t hash = hash_of(symbol);
  for (auto each = std::ranges::lower_bound(table.stems, std::pair(hash, u32{0}));
       each != table.stems.end() && each->first == hash; ++each)
    found.push_back(as_namesake(table, all[each->second].value));
  return found;
}

}  // namespace addrtop
