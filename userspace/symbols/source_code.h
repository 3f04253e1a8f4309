#pragma once

#include "binary/debug_info.h"
#include "model/process_table.h"
#include "symbols/sorted_ranges.h"

namespace addrtop {

// From addresses to functions, inlined calls and lines. A unit is read when it is first needed.
class SourceCode {
 public:
  struct Level {
    Frame frame;
    bool is_standard_library = false;
  };

  SourceCode(const DebugInfo& info, NamePool& names);

  // The functions at an address, inlined ones first; none if the DWARF does not cover the address.
  std::vector<Level> levels_at(u64 address);

  void list_names(UsedNames& used) const {
    for (const auto& [entry, level] : known_functions_) used.add(level.frame.function);
  }

 private:
  struct Unit {
    Dwarf_Die entry;
    std::optional<SortedRanges<Dwarf_Die>> functions{};
  };

  std::vector<Dwarf_Die> functions_at(Unit& unit, u64 address);
  Level level_of(Dwarf_Die function);
  void place(Frame& frame, const Unit& unit, std::string_view path, u64 line);

  const DebugInfo& info_;
  NamePool& names_;
  std::vector<Unit> units_;
  SortedRanges<std::size_t> unit_ranges_;
  std::unordered_map<const void*, Level> known_functions_;
};

}  // namespace addrtop
