#pragma once

#include "types/interpreter.h"

namespace addrtop::types {

// Runs a function's blocks along all of its ways, until what is known no longer changes. Where it
// still does after many sweeps, the accesses are conflicts.
void follow_flow(const decode::FunctionCode& code, Interpreter& interpreter);

}  // namespace addrtop::types
