#pragma once

#include "types/interpreter.h"

namespace addrtop::types {

// Runs a function's blocks along all of its ways, until what is known no longer changes.
void follow_flow(const decode::FunctionCode& code, Interpreter& interpreter);

}  // namespace addrtop::types
