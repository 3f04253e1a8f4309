#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "bpf/recipe.h"
#include "model/integers.h"

namespace addrtop::decode {

enum class Isa { x86_64, x86_32, arm64 };

using Code = std::span<const u8>;

// As at_way::when.
constexpr u64 always = ~u64{0};

template <typename Predicate>
constexpr u64 conditions_where(Predicate holds) {
  u64 when = 0;
  for (u32 set = 0; set < AT_CONDITION_SETS; ++set) when |= u64{holds(set)} << set;
  return when;
}

constexpr u64 when_set(at_condition condition) {
  return conditions_where([condition](u32 set) { return (set & condition) != 0; });
}

constexpr at_way way_without_address(at_recovery reason) {
  return {.when = always,
          .displacement = 0,
          .ip_offset = 0,
          .base = AT_NO_REGISTER,
          .index = AT_NO_REGISTER,
          .index_form = AT_INDEX_WHOLE,
          .shift = 0,
          .dropped_bits = 0,
          .segment = AT_NO_REGISTER,
          .op = 0,
          .access = static_cast<u8>(reason)};
}

// Where control goes after an instruction. `stop` is a return, a trap, or a jump to another
// function.
enum class Flow : u8 { next, branch, jump, computed_jump, call, stop };

struct Term {
  u8 number = AT_NO_REGISTER;
  u64 factor = 1;
  u8 form = AT_INDEX_WHOLE;
};

// What an instruction puts in the whole of the register `target`.
struct Sum {
  u8 target = AT_NO_REGISTER;
  std::array<Term, 2> terms{};
  u64 constant = 0;
};

struct Instruction {
  u8 length = 0;
  Flow flow = Flow::next;
  std::int64_t target = 0;  // of a branch or jump, from the instruction's start
  u64 taken_when = always;
  u64 passed_when = always;
  // In terms of the registers after it. AT_REGISTER_IP stands for the instruction's start.
  at_way access = way_without_address(AT_NO_MEMORY_OPERAND);
  u64 written = always;  // a bit for each general register that it may change
  std::optional<Sum> sum;
  bool is_padding = false;
  bool fuses = false;      // with a branch after it, so that no interrupt comes between the two
  bool is_string = false;  // `access` is for the upward direction
  bool repeats = false;
};

// These give nothing if `code` does not start with a whole instruction.
std::optional<Instruction> decode_x86(Code code, bool is_32_bit);
std::optional<Instruction> decode_arm64(Code code);

inline std::optional<Instruction> decode_instruction(Isa isa, Code code) {
  return isa == Isa::arm64 ? decode_arm64(code) : decode_x86(code, isa == Isa::x86_32);
}

}  // namespace addrtop::decode
