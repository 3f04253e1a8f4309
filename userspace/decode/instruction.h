#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "model/integers.h"

namespace addrtop::decode {

enum class Isa { x86_64, x86_32, arm64 };

#if defined(__aarch64__)
constexpr Isa own_isa = Isa::arm64;
#else
constexpr Isa own_isa = Isa::x86_64;
#endif

using Code = std::span<const u8>;

// A general register, by its DWARF number. Those of 32-bit x86 go by their 64-bit wholes.
using Register = u8;
constexpr Register instruction_start = 32;  // stands for the address of the instruction itself
constexpr Register no_register = 255;

// A bit for each general register.
using RegisterSet = u32;
constexpr RegisterSet all_registers = ~RegisterSet{0};

constexpr RegisterSet set_of(Register number) {
  return number < instruction_start ? RegisterSet{1} << number : 0;
}
constexpr bool is_among(RegisterSet set, Register number) { return (set & set_of(number)) != 0; }

// A part of a register's value, times a factor. Without a register it is 0.
struct Term {
  enum class Part : u8 { whole, unsigned_32, signed_32, page };  // a page lacks the low 12 bits

  Register number = no_register;
  u64 factor = 1;
  Part part = Part::whole;
};

// A value in terms of the registers before an instruction. It wraps around at 64 bits.
struct Sum {
  std::array<Term, 2> terms{};
  u64 constant = 0;
};

struct MemoryOperand {
  enum class Form : u8 { plain, gather, unsupported };
  enum class Segment : u8 { none, fs, gs };

  Form form = Form::plain;
  Sum address{};         // a whole base register, then an index; known for the plain form only
  u8 address_bits = 64;  // the low bits of `address` that count, before the segment is added
  Segment segment = Segment::none;
  u32 width = 0;  // in bytes; 0 is unknown
  bool loads = false;
  bool stores = false;
  bool prefetches = false;
  bool is_real = false;       // it is one floating-point number
  bool may_test_nil = false;  // Go has this form of load only to make a nil pointer fault
};

// Where a register's new value comes from, in cases that a Sum cannot tell exactly. That is enough
// to follow pointers and the strides of indexes, and too little to compute an address.
struct Derivation {
  enum class Kind : u8 {
    sum,      // `from`, perhaps cut to 32 bits
    choice,   // one of the two terms
    product,  // of the two terms, plus `added`
    mask,     // the first term's bits that the constant has
    truth,    // 0 or 1
  };

  Kind kind;
  Register to;
  Sum from{};
  Register added = no_register;
  bool with_loaded = false;  // the second term is what the instruction loads
};

// A register that keeps only some of its own bits. Its low `width` bits are shifted down by
// `shift`, and then masked by the register `mask`.
struct Cut {
  Register number;
  u8 width;
  u8 shift = 0;
  Register mask = no_register;
};

// A pointer that an access moves on by itself: the stack pointer of a push, or a write-back's base.
struct PointerStep {
  Register pointer;
  Register from;  // `pointer` becomes `from`, plus `distance`, plus `added`
  u64 distance;
  Register added = no_register;
};

// Where control goes after an instruction. `stop` is an undefined instruction, a jump to another
// function, or a return that authenticates its address.
enum class Flow : u8 { next, branch, jump, computed_jump, call, ret, stop };

// The flags under which a branch is taken.
struct Condition {
  enum class Test : u8 { overflow, carry, zero, carry_or_zero, sign, less, less_or_equal };

  Test test;
  bool is_negated;
};

// What one instruction does, in the same terms for every architecture.
struct Instruction {
  u8 length = 0;
  Flow flow = Flow::next;
  std::int64_t target = 0;        // of a direct branch, jump or call, from the instruction's start
  Register callee = no_register;  // of a call through a register
  std::optional<Condition> condition;  // of an x86 branch that tests any flag but parity
  std::optional<MemoryOperand> memory;

  // The registers that receive `result`, or else what is loaded from `memory`.
  std::array<Register, 2> destinations{no_register, no_register};
  std::optional<Sum> result;
  std::optional<PointerStep> step;
  // The registers that are stored to `memory` as they are.
  std::array<Register, 2> sources{no_register, no_register};
  // More about one of the `clobbered` registers.
  std::optional<Derivation> derivation;
  std::optional<Cut> cut;  // only on x86-64
  // The registers that may change in any other way. A callee's changes do not count.
  RegisterSet clobbered = all_registers;

  // How the one destination is filled from `memory`; `unknown` also for a part of a register.
  enum class Filling : u8 { unknown, with_zeroes, with_sign_of_32 } filling = Filling::unknown;
  // When a waiting interrupt is taken, if the kernel runs this.
  enum class Unmasks : u8 { never, at_once, after_next } unmasks = Unmasks::never;

  bool is_padding = false;
  bool traps = false;
  bool fuses = false;      // with a branch after it, so that no interrupt comes between the two
  bool is_string = false;  // `step` is for the upward direction
  bool repeats = false;
  bool copies = false;  // it is a string instruction that also loads from rsi

  // The registers whose earlier values cannot be had back.
  [[nodiscard]] RegisterSet overwritten() const {
    return clobbered | set_of(destinations[0]) | set_of(destinations[1]);
  }
  [[nodiscard]] RegisterSet written() const {
    return overwritten() | (step ? set_of(step->pointer) : 0);
  }
};

// The decoders give nothing if `code` does not start with a whole instruction.
std::optional<Instruction> decode_x86(Code code, bool is_32_bit);
std::optional<Instruction> decode_arm64(Code code);

// What the cutting of a function into blocks needs of an instruction. The members are those of an
// Instruction.
struct InstructionOutline {
  u8 length = 0;
  Flow flow = Flow::next;
  bool is_padding = false;
  std::int64_t target = 0;

  static InstructionOutline of(const Instruction& whole) {
    return {whole.length, whole.flow, whole.is_padding, whole.target};
  }
  bool operator==(const InstructionOutline&) const = default;
};

// It is several times quicker than decode_x86(), since it reads no operands.
std::optional<InstructionOutline> outline_x86(Code code, bool is_32_bit);

inline std::optional<Instruction> decode_instruction(Isa isa, Code code) {
  return isa == Isa::arm64 ? decode_arm64(code) : decode_x86(code, isa == Isa::x86_32);
}

}  // namespace addrtop::decode
