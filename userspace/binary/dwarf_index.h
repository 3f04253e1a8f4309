#pragma once

#include <unordered_map>

#include "binary/sorted_ranges.h"
#include "binary/unit_search.h"

namespace addrtop {

// The ways through a binary's DWARF that it has no links for. A unit is read when first needed.
class DwarfIndex {
 public:
  explicit DwarfIndex(const DebugInfo& info);

  // The unit with the line table of a code address.
  std::optional<Dwarf_Die> unit_at(u64 address);
  // The function that was compiled to a code address, and not one that was inlined into it.
  std::optional<Dwarf_Die> function_at(u64 address);
  // The namespace, class or function in which an entry is declared.
  std::optional<Dwarf_Die> scope_around(Dwarf_Die entry);
  // Whether an entry's unit describes types, which one that was built with -g1 does not.
  bool has_types_beside(Dwarf_Die entry);
  // The namespaces, classes and functions of an entry's unit that have something in them.
  std::span<const Dwarf_Die> scopes_beside(Dwarf_Die entry);

  // The whole of a struct or class that is only declared here. This may read every unit.
  std::optional<Dwarf_Die> definition_of(Dwarf_Die declaration);
  // The struct or class with a name that has all its scopes.
  std::optional<Dwarf_Die> definition_of(std::string_view name) {
    return search(std::string(name));
  }
  // Under a ration, the search for definitions may pause.
  [[nodiscard]] bool has_paused_search() const { return search_.is_paused(); }
  void search_on();

 private:
  struct Unit {
    bool has_types = false;
    SortedRanges<Dwarf_Die> functions;
    std::vector<Dwarf_Die> scopes;  // with the unit first
    // From each of these places in the file on, entries lie directly in that scope.
    std::vector<std::pair<const void*, u32>> spans;
  };

  Unit& read(Dwarf_Die tree);
  void collect_scopes(Unit& unit, Dwarf_Die parent, u32 scope, int depth);
  std::optional<Dwarf_Die> search(const std::string& path);
  bool search_next_unit();
  void count_addition();
  void collect_definitions(Dwarf_Die scope, std::string& path, int depth);

  const DebugInfo& info_;
  SortedRanges<std::size_t> unit_ranges_;
  std::unordered_map<const void*, Unit> units_;
  std::unordered_map<std::size_t, Dwarf_Die> definitions_;  // by a hash of the name with its scopes
  UnitSearch search_{info_};
  std::size_t added_ = 0;  // to all tables
};

}  // namespace addrtop
