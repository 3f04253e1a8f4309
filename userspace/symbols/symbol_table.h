#pragma once

#include "binary/binary.h"
#include "binary/sorted_ranges.h"
#include "model/process_table.h"

namespace addrtop {

// The functions and variables of a file, by the addresses in it. A symbol names only what its size
// covers: what follows it in a stripped file is something else.
class SymbolTable {
 public:
  struct Symbol {
    u64 start;
    u64 end;
    u32 name;
  };

  explicit SymbolTable(NamePool& names) : names_(names) {}

  // `source` is the binary's own file, or its debug file.
  void read(const Binary& binary, const ElfFile& source);

  std::optional<Symbol> function_at(u64 address) { return find(functions_, address); }
  std::optional<Symbol> variable_at(u64 address) { return find(variables_, address); }

  void list_names(UsedNames& used) const;

 private:
  struct Entry {
    std::size_t text;  // where it starts in `texts_`
    bool is_local;
    bool is_stub = false;
    std::optional<u32> name{};  // once it was asked for
  };

  Entry add_text(std::string_view name, bool is_local);
  std::optional<Symbol> find(SortedRanges<Entry>& symbols, u64 address);

  NamePool& names_;
  std::string texts_;
  SortedRanges<Entry> functions_;
  SortedRanges<Entry> variables_;
};

}  // namespace addrtop
