#pragma once

#include "binary/binary.h"
#include "binary/sorted_ranges.h"
#include "model/process_table.h"
#include "symbols/namesakes.h"

namespace addrtop {

// The functions and variables of a file, by the addresses in it. A symbol names only what its size
// covers: what follows it in a stripped file is something else.
class SymbolTable {
 public:
  struct Symbol {
    u64 start;
    u64 end;
    u32 name;
    u32 full_name;  // with its source file, if another file has the name too: "counter (a.c)"
  };

  SymbolTable(Binary& binary, NamePool& names) : binary_(binary), names_(names) {}

  // `source` is the binary's own file, or its debug file.
  void read(const ElfFile& source);

  std::optional<Symbol> function_at(u64 address);
  std::optional<Symbol> variable_at(u64 address) { return find(variables_, address); }
  // What tells a static variable from others of its name, as "a.c". Empty if it needs nothing.
  std::string origin_of_variable(u64 address, bool is_thread_local);
  // Whether functions of several source files have a name.
  bool has_several_functions(std::string_view name);

  void list_names(UsedNames& used) const;

 private:
  struct Entry {
    std::size_t text;  // where it starts in `texts_`
    bool is_local;
    bool is_stub = false;
    u32 file = 0;               // an index of `files_`
    std::optional<u32> name{};  // once it was asked for
    u32 full_name = 0;
  };
  struct Table {
    bool has_variables;
    SortedRanges<Entry> ranges{};
    std::vector<std::pair<std::size_t, u32>> stems{};  // each range's hash and index, once needed
  };

  Entry add_text(std::string_view name, bool is_local);
  std::optional<Symbol> find(Table& table, u64 address);
  [[nodiscard]] Namesake as_namesake(const Table& table, const Entry& entry) const;
  std::vector<Namesake> namesakes_of(Table& table, std::string_view symbol);

  Binary& binary_;
  NamePool& names_;
  std::string texts_;
  std::vector<std::string> files_{""};
  Table functions_{false};
  Table variables_{true};
  Table thread_locals_{true};  // by their offsets
};

}  // namespace addrtop
