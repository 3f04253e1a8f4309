#pragma once

#include "types/state.h"

namespace addrtop::types {

// A variable that points to a struct during some instructions, and that no register has: DWARF
// computes it, or finds it in memory outside the stack. That may be the only trace of a cast.
struct ComputedPointer {
  u32 first;
  u32 end;
  Value declared;
  std::vector<Dwarf_Op> steps;  // its location; a value on entry has the number of its register

  // What the data flow knows of the value from which it is computed. `on_entry` is the state at the
  // function's start.
  [[nodiscard]] Value source(const State& state, const State& on_entry, ValuePool& pool) const;
};

}  // namespace addrtop::types
