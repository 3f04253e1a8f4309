#pragma once

#include "binary/debug_info.h"

namespace addrtop {

// A unit that is read once. libdw keeps tens of kilobytes for each unit in which it has looked, so
// under a ration the unit gets a handle of its own. References to other units then lead nowhere.
class PassingUnit {
 public:
  PassingUnit(const DebugInfo& info, Dwarf_Die unit);

  [[nodiscard]] Dwarf_Die entry() const { return passing_; }
  // An entry that outlives this object, for one that may be of its unit.
  [[nodiscard]] Dwarf_Die lasting(Dwarf_Die entry) const;

 private:
  std::unique_ptr<DwarfImage> image_;
  Dwarf_CU* lasting_unit_;
  Dwarf_Die passing_;
};

// A walk through all units, in search of something that DWARF has no link to. It pauses when the
// ration runs short, and what it has not reached is then taken not to exist.
class UnitSearch {
 public:
  // It leaves so much of a ration for the analysis of functions.
  static constexpr u64 spared_room = u64{6} << 20;

  explicit UnitSearch(const DebugInfo& info) : info_(info) {}

  // Nothing at the end, and while it is paused. The entries are valid until the next call, unless
  // they go through lasting().
  std::optional<Dwarf_Die> next_tree();
  [[nodiscard]] Dwarf_Die lasting(Dwarf_Die entry) const {
    return unit_ ? unit_->lasting(entry) : entry;
  }
  [[nodiscard]] bool is_paused() const { return is_paused_; }
  // Says whether it was paused.
  bool resume() { return std::exchange(is_paused_, false); }

 private:
  const DebugInfo& info_;
  std::size_t next_ = 0;
  bool is_paused_ = false;
  std::optional<PassingUnit> unit_;
};

}  // namespace addrtop
