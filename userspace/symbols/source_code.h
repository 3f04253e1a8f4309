#pragma once

#include <map>

#include "binary/dwarf_index.h"
#include "binary/line_table.h"
#include "model/process_table.h"
#include "symbols/static_functions.h"

namespace addrtop {

// From addresses to functions, inlined calls and lines.
class SourceCode {
 public:
  struct Level {
    Frame frame;
    bool is_standard_library = false;
    bool is_from_header = false;
    std::optional<u32> private_to{};  // the name of its source file, if it is static there
    std::optional<u32> origin{};      // what tells it from others of its name, if DWARF has any
  };

  SourceCode(const DebugInfo& info, DwarfIndex& index, NamePool& names)
      : index_(index), names_(names), statics_(info, index) {}

  // The functions at an address, inlined ones first; none if the DWARF does not cover the address.
  std::vector<Level> levels_at(u64 address);

  void list_names(UsedNames& used) const {
    for (const auto& [entry, level] : known_functions_) {
      used.add(level.frame.function);
      used.add(level.private_to);
      used.add(level.origin);
    }
    for (const auto& [number, name] : files_) used.add(name);
  }

 private:
  std::vector<Dwarf_Die> functions_at(u64 address);
  Level level_of(Dwarf_Die function);
  void place(Frame& frame, Dwarf_Die unit, u64 file, u64 line);

  DwarfIndex& index_;
  NamePool& names_;
  StaticFunctions statics_;
  std::unordered_map<const void*, LineTable> lines_;                 // by unit
  std::map<std::pair<const void*, u64>, std::optional<u32>> files_;  // by unit and number
  std::unordered_map<const void*, Level> known_functions_;
};

}  // namespace addrtop
