#include "capture/bpf/tailoring.h"

#include <algorithm>
#include <set>
#include <utility>

#include "capture/bpf/known_values.h"

namespace addrtop {
namespace {

// One bit for each register.
using RegisterSet = u32;
constexpr RegisterSet argument_registers = 0b111110;

WholeInstruction instruction_with(int code, u8 destination, u8 source, u64 number) {
  WholeInstruction made{};
  made.code = static_cast<u8>(code);
  made.dst_reg = destination & 0xfU;
  made.src_reg = source & 0xfU;
  made.imm = static_cast<int>(number);
  made.high_imm = static_cast<int>(number >> 32);
  return made;
}

bool fits_immediate(u64 number) { return static_cast<u64>(static_cast<int>(number)) == number; }

WholeInstruction assignment_of(u64 number, u8 destination) {
  const int code = fits_immediate(number) ? BPF_ALU64 | BPF_MOV
                   : number >> 32 == 0    ? BPF_ALU | BPF_MOV
                                          : BPF_LD | BPF_DW;
  return instruction_with(code, destination, 0, number);
}

// The verifier refuses some operands in an instruction that it takes from a register.
bool can_be_immediate(const WholeInstruction& instruction, u64 number) {
  if (instruction.has_64_bits() && !fits_immediate(number)) return false;
  if (instruction.is_branch()) return true;
  switch (instruction.operation()) {
    case BPF_DIV:
    case BPF_MOD: return static_cast<int>(number) > 0;
    case BPF_LSH:
    case BPF_RSH:
    case BPF_ARSH: return number < (instruction.has_64_bits() ? 64U : 32U);
    default: return true;
  }
}

// The second operand with which the operation leaves all 64 bits of the first as they are.
std::optional<u64> neutral_operand_of(int operation) {
  switch (operation) {
    case BPF_ADD:
    case BPF_SUB:
    case BPF_OR:
    case BPF_XOR:
    case BPF_LSH:
    case BPF_RSH: return 0;
    case BPF_MUL: return 1;
    case BPF_AND: return ~u64{0};
    default: return {};
  }
}

RegisterSet registers_read_by(const WholeInstruction& instruction) {
  const RegisterSet first = 1U << instruction.dst_reg;
  const RegisterSet second = 1U << instruction.src_reg;
  if (instruction.is_call()) return argument_registers;
  if (instruction.is_exit()) return 1U << BPF_REG_0;
  if (instruction.is_goto() || instruction.is_wide()) return 0;
  if (instruction.group() == BPF_LDX) return second;
  if (instruction.group() == BPF_ST) return first;
  if (instruction.group() == BPF_STX)
    return first | second | (BPF_MODE(instruction.code) == BPF_MEM ? 0 : 1U << BPF_REG_0);
  const bool is_move = instruction.is_arithmetic() && instruction.operation() == BPF_MOV;
  return (is_move ? 0 : first) | (instruction.has_source_register() ? second : 0);
}

class Tailor {
 public:
  Tailor(std::span<const bpf_insn> code, const ConstantMaps& constants)
      : constants_(constants), steps_(code.size()) {
    for (std::size_t index = 0; index < code.size(); index = steps_[index].next) {
      Step& step = steps_[index];
      step.instruction = {code[index]};
      step.next = index + 1;
      if (step.instruction.is_wide()) step.instruction.high_imm = code[step.next++].imm;
      const int distance = step.instruction.names_function() ? code[index].imm : code[index].off;
      step.target = index + 1 + static_cast<std::size_t>(distance);
    }
  }

  [[nodiscard]] bool knows_all_jumps() const {
    return std::ranges::none_of(steps_, [](const Step& step) {
      const WholeInstruction& each = step.instruction;
      return each.is_branch() && (each.operation() == BPF_JA || each.operation() > BPF_JSLE);
    });
  }

  TailoredProgram run() {
    find_values();
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      if (const KnownRegisters* registers = values_before(index))
        steps_[index].is_kept = simplify(steps_[index].instruction, *registers);
    }
    while (drop_idle_steps()) {
    }
    return assemble();
  }

 private:
  static constexpr std::size_t unreached = ~std::size_t{0};

  // Steps have the indexes of the old instructions, so none is in the place of a second half.
  struct Step {
    WholeInstruction instruction{};
    std::size_t next = 0;
    std::size_t target = 0;  // of a jump, or the function that it names
    std::size_t values = unreached;
    bool is_kept = false;
    RegisterSet needed = 0;  // before it

    [[nodiscard]] bool jumps() const { return instruction.is_goto() || instruction.is_branch(); }
  };

  // Null for a step that no run can reach.
  [[nodiscard]] const KnownRegisters* values_before(std::size_t index) const {
    return steps_[index].values != unreached ? &values_[steps_[index].values] : nullptr;
  }

  void find_values() {
    for (arrive_at(0, {}); !open_.empty();) {
      const std::size_t index = open_.extract(open_.begin()).value();
      go_past(steps_[index], values_[steps_[index].values]);
    }
  }

  // A register keeps its value only if every way to the step gives it that one.
  void arrive_at(std::size_t index, const KnownRegisters& registers) {
    Step& step = steps_.at(index);
    if (step.values == unreached) {
      step.values = values_.size();
      values_.push_back(registers);
      open_.insert(index);
    }
    for (std::size_t number = 0; number < registers.size(); ++number) {
      KnownValue& value = values_[step.values][number];
      if (value == registers[number] || value == KnownValue{}) continue;
      value = {};
      open_.insert(index);
    }
  }

  void go_past(const Step& step, KnownRegisters registers) {
    const WholeInstruction& instruction = step.instruction;
    if (instruction.is_exit()) return;
    if (step.jumps()) {
      const auto taken = instruction.is_goto() ? true : is_taken(instruction, registers);
      if (taken.value_or(true)) arrive_at(step.target, registers);
      if (taken.value_or(false)) return;
    } else if (instruction.only_assigns()) {
      registers.at(instruction.dst_reg) = result_of(instruction, registers, constants_);
    } else if (instruction.is_call()) {
      std::fill_n(registers.begin(), BPF_REG_6, KnownValue{});
    } else if (instruction.is_wide()) {
      registers.at(instruction.dst_reg) = {};
    } else if (BPF_MODE(instruction.code) != BPF_MEM) {
      // An atomic may fetch the old value into any of these.
      registers[BPF_REG_0] = registers.at(instruction.src_reg) = {};
      registers.at(instruction.dst_reg) = {};
    }
    if (instruction.names_function()) arrive_at(step.target, {});
    arrive_at(step.next, registers);
  }

  // Returns whether anything is left of the instruction.
  bool simplify(WholeInstruction& instruction, const KnownRegisters& registers) const {
    if (instruction.is_branch()) {
      if (const std::optional<bool> taken = is_taken(instruction, registers)) {
        instruction = instruction_with(BPF_JMP | BPF_JA, 0, 0, 0);
        return *taken;
      }
    } else {
      if (!instruction.only_assigns()) return true;
      const KnownValue result = result_of(instruction, registers, constants_);
      if (result.is_number()) {
        instruction = assignment_of(result.bits, instruction.dst_reg);
        return true;
      }
      if (!instruction.is_arithmetic() || instruction.off != 0) return true;
    }
    const KnownValue source = source_of(instruction, registers);
    if (!source.is_number()) return true;
    if (instruction.group() == BPF_ALU64 &&
        neutral_operand_of(instruction.operation()) == source.bits)
      return false;
    if (instruction.has_source_register() && can_be_immediate(instruction, source.bits)) {
      instruction =
          instruction_with(instruction.code & ~BPF_X, instruction.dst_reg, 0, source.bits);
    }
    return true;
  }

  [[nodiscard]] RegisterSet needed_after(const Step& step) const {
    if (step.is_kept && step.instruction.is_exit()) return 0;
    const RegisterSet at_target = step.is_kept && step.jumps() ? steps_[step.target].needed : 0;
    if (step.is_kept && step.instruction.is_goto()) return at_target;
    return at_target | steps_.at(step.next).needed;
  }

  [[nodiscard]] bool assigns_in_vain(const Step& step) const {
    return step.instruction.only_assigns() &&
           (needed_after(step) >> step.instruction.dst_reg & 1) == 0;
  }

  void find_needed_registers() {
    for (Step& step : steps_) step.needed = 0;
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
        if (step->values == unreached) continue;
        RegisterSet needed = needed_after(*step);
        const WholeInstruction& instruction = step->instruction;
        if (step->is_kept && !assigns_in_vain(*step)) {
          if (instruction.is_call()) needed &= ~(argument_registers | 1U << BPF_REG_0);
          if (instruction.only_assigns()) needed &= ~(1U << instruction.dst_reg);
          needed |= registers_read_by(instruction);
        }
        has_changed |= std::exchange(step->needed, needed) != needed;
      }
    }
  }

  // Drops assignments that nothing reads, and jumps over nothing. Returns whether such a jump was
  // a branch, whose operands may now be idle too.
  bool drop_idle_steps() {
    find_needed_registers();
    bool has_dropped_branch = false;
    std::size_t next_kept = steps_.size();
    for (std::size_t index = steps_.size(); index-- != 0;) {
      Step& step = steps_[index];
      if (!step.is_kept) continue;
      const bool is_idle_jump = step.jumps() && step.target > index && step.target <= next_kept;
      step.is_kept = !is_idle_jump && !assigns_in_vain(step);
      if (is_idle_jump) step.next = step.target;
      has_dropped_branch |= is_idle_jump && step.instruction.is_branch();
      if (step.is_kept) next_kept = index;
    }
    return has_dropped_branch;
  }

  [[nodiscard]] TailoredProgram assemble() const {
    TailoredProgram program;
    u32 size = 0;
    for (const Step& step : steps_) {
      program.places.push_back(size);
      if (step.is_kept) size += step.instruction.is_wide() ? 2U : 1U;
    }
    for (const Step& step : steps_) {
      if (!step.is_kept) continue;
      bpf_insn& added = program.code.emplace_back(static_cast<const bpf_insn&>(step.instruction));
      if (step.jumps() || step.instruction.names_function()) {
        const auto distance = static_cast<int>(program.places[step.target] - program.code.size());
        if (step.jumps()) added.off = static_cast<__s16>(distance);
        if (!step.jumps()) added.imm = distance;
      }
      if (step.instruction.is_wide()) program.code.emplace_back().imm = step.instruction.high_imm;
    }
    return program;
  }

  const ConstantMaps& constants_;
  std::vector<Step> steps_;
  std::vector<KnownRegisters> values_;
  std::set<std::size_t> open_;  // the steps whose successors have yet to hear of their values
};

}  // namespace

std::optional<TailoredProgram> tailor(std::span<const bpf_insn> code,
                                      const ConstantMaps& constants) {
  Tailor tailor(code, constants);
  if (!tailor.knows_all_jumps()) return {};
  return tailor.run();
}

}  // namespace addrtop
