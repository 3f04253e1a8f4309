#pragma once

#include <vector>

#include "bpf/recipe.h"
#include "decode/function_code.h"

namespace addrtop::decode {

// A sum of registers in the form of a recipe, if it fits that. `instruction_start` becomes the ip.
std::optional<at_place> place_of_sum(Isa isa, std::span<const Term> terms, u64 constant,
                                     MemoryOperand::Segment segment);

bool is_same_cut(const std::optional<at_cut>& first, const std::optional<at_cut>& second);

// A load that must be done again, since its result is gone from the registers.
struct Reread {
  at_place place;
  u8 width;
};

// Places in terms of the registers after an instruction, with the ip at its start.
struct TracedAddress {
  at_place place;
  std::vector<Reread> rereads;  // each may need those after it
  std::optional<at_cut> cut;    // any of the places may need it
};

// A load that overwrites its own base has often just computed it from registers that survive, as in
// `mov rcx, rsi; shl rcx, 6; mov rcx, [r11 + rcx]`, or has loaded it through such registers. This
// follows the instructions before the one at `index` backward, and all ways there must agree.
std::optional<TracedAddress> trace_address(const FunctionCode& code, u32 index, bool may_reread);

}  // namespace addrtop::decode
