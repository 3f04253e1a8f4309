#pragma once

#include <linux/bpf.h>

#include <array>
#include <optional>

#include "capture/bpf/tailoring.h"

// Runs BPF instructions on the values that are known before a program is loaded.
namespace addrtop {

struct KnownValue {
  enum class Kind : u8 { unknown, number, place };

  Kind kind = Kind::unknown;
  int map = 0;   // of a place, which lies in a constant map
  u64 bits = 0;  // the number, or the place's offset

  static KnownValue of(u64 number) { return {Kind::number, 0, number}; }
  [[nodiscard]] bool is_number() const { return kind == Kind::number; }
  bool operator==(const KnownValue&) const = default;
};

using KnownRegisters = std::array<KnownValue, MAX_BPF_REG>;

// An instruction, together with its second half if it has one.
struct WholeInstruction : bpf_insn {
  int high_imm = 0;

  [[nodiscard]] int group() const { return BPF_CLASS(code); }
  [[nodiscard]] int operation() const { return BPF_OP(code); }
  [[nodiscard]] bool is_wide() const { return code == (BPF_LD | BPF_IMM | BPF_DW); }
  [[nodiscard]] bool is_arithmetic() const { return group() == BPF_ALU || group() == BPF_ALU64; }
  [[nodiscard]] bool is_call() const { return code == (BPF_JMP | BPF_CALL); }
  [[nodiscard]] bool is_exit() const { return code == (BPF_JMP | BPF_EXIT); }
  [[nodiscard]] bool is_goto() const { return code == (BPF_JMP | BPF_JA); }
  [[nodiscard]] bool is_branch() const {
    return (group() == BPF_JMP || group() == BPF_JMP32) && !is_call() && !is_exit() && !is_goto();
  }
  // Whether it calls a function of the program, or takes the address of one.
  [[nodiscard]] bool names_function() const {
    return (is_call() && src_reg == BPF_PSEUDO_CALL) || (is_wide() && src_reg == BPF_PSEUDO_FUNC);
  }
  // Whether it does nothing but give its first register a value.
  [[nodiscard]] bool only_assigns() const {
    return is_arithmetic() || group() == BPF_LDX || (is_wide() && !names_function());
  }
  // The next two are for arithmetic and branches.
  [[nodiscard]] bool has_64_bits() const { return group() == BPF_ALU64 || group() == BPF_JMP; }
  [[nodiscard]] bool has_source_register() const {
    return BPF_SRC(code) == BPF_X && (is_branch() || operation() != BPF_END);
  }
};

// The second operand of arithmetic or of a branch.
KnownValue source_of(const WholeInstruction& instruction, const KnownRegisters& registers);
// What an instruction that only assigns gives its register.
KnownValue result_of(const WholeInstruction& instruction, const KnownRegisters& registers,
                     const ConstantMaps& constants);
// Whether a branch is taken; nothing if that depends on the run.
std::optional<bool> is_taken(const WholeInstruction& branch, const KnownRegisters& registers);

}  // namespace addrtop
