#pragma once

#include "types/dwarf_memory.h"
#include "types/state.h"

// What the calling conventions say of a call's results.
namespace addrtop::types {

decode::Register stack_pointer_of(decode::Isa isa);

struct Convention {
  std::span<const decode::Register> arguments;
  std::span<const decode::Register> results;
  decode::Register goroutine = decode::no_register;

  static const Convention& of(decode::Isa isa, Language language);
};

// The first argument of a virtual method, for which clang may give no location; else nothing known.
Value object_of_virtual_method(DwarfMemory& memory, Dwarf_Die function);

bool never_returns(Dwarf_Die function);

// The values of the result registers after a call, in their order. The registers after these keep
// theirs, as a compiler that knows the callee may rely on. `callee` is null if it is unknown.
std::vector<Value> results_of(DwarfMemory& memory, const Convention& convention, const Type* callee,
                              const State& before);

}  // namespace addrtop::types
