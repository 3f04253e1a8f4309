#pragma once

#include <string>

#include "decode/instruction.h"

namespace addrtop::decode {

// The first instruction of `code`, which lies at `address`, as an assembler reads it; x86 is in
// Intel's syntax. Empty if it is no instruction. Throws if the library for arm64 is not installed.
std::string disassemble(Isa isa, Code code, u64 address);

}  // namespace addrtop::decode
