#pragma once

#include <map>

#include "binary/dwarf_index.h"

namespace addrtop {

// Tells apart static functions of one name by DWARF, since one that is inlined everywhere has no
// symbol.
class StaticFunctions {
 public:
  StaticFunctions(const DebugInfo& info, DwarfIndex& index) : info_(info), index_(index) {}

  // What tells a static function from the others with its `name`: its source file, as "a.c" or
  // "util.c#2". Empty if it is the only one. In DWARF that is too large to be searched, only those
  // count that were asked for before.
  std::string origin_of(Dwarf_Die function, const std::string& name);

 private:
  void search();
  void collect(Dwarf_Die scope, int depth);

  const DebugInfo& info_;
  DwarfIndex& index_;
  bool has_searched_ = false;
  // By their names without scopes.
  std::unordered_map<std::string_view, std::vector<Dwarf_Die>> definitions_;
  // The source files of the functions with a name, in the order of their units.
  std::map<std::string, std::vector<std::string>> paths_;
};

}  // namespace addrtop
