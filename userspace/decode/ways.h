#pragma once

#include "bpf/recipe.h"
#include "decode/function_code.h"

namespace addrtop::decode {

// The heart of a recipe: the instructions that may have run last, each with its address.
using Ways = at_ways;

enum class Mode : u8 { user, kernel };

// The ways of a sample that gets no address, whatever its flags are.
Ways no_ways(at_recovery reason);

// What to make of a sample that was about to run the instruction at `address`.
Ways ways_to(const FunctionCode& function, u64 address, Mode mode = Mode::user);

}  // namespace addrtop::decode
