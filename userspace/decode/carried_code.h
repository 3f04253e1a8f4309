#pragma once

#include "decode/ways.h"

// What can be made of the few code bytes that a sample carries.
namespace addrtop::decode {

// Whether `function` has the sample's bytes around `address`, which is its own for the sampled ip.
bool agrees_with_memory(const FunctionCode& function, u64 address, const at_machine& machine);

// x86 decodings from different starts soon fall into step. This decodes from each of the first
// offsets of `code`, one of which must start an instruction, and drops those that step over
// `known`. Returns the offset from which all the others agree, if that is before `known`.
std::optional<u32> agreed_start(Isa isa, Code code, u32 known);

// The ways to the sampled ip by those bytes alone, which show few of the jumps that lead there.
Ways ways_from_carried_code(Isa isa, const at_machine& machine, Mode mode);

}  // namespace addrtop::decode
