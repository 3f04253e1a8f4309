#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <bit>

#include "decode/instruction.h"

namespace addrtop::decode {
namespace {

constexpr Register rbp = 6;
constexpr Register rsp = 7;

// Gives no_register for all but the general registers and the ip.
Register number_of(ZydisRegister part) {
  if (part == ZYDIS_REGISTER_RIP || part == ZYDIS_REGISTER_EIP) return instruction_start;
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return no_register;
  constexpr std::array<Register, 16> numbers{0, 2, 1,  3,  rsp, rbp, 4,  5,
                                             8, 9, 10, 11, 12,  13,  14, 15};
  return numbers.at(static_cast<std::size_t>(whole - ZYDIS_REGISTER_RAX));
}

Register register_of(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand.reg.value) : no_register;
}

// `code` is the low four bits of a jcc's opcode.
std::optional<Condition> condition_of(u32 code) {
  using enum Condition::Test;
  constexpr std::array<std::optional<Condition::Test>, 8> tests{
      overflow, carry, zero, carry_or_zero, sign, std::nullopt, less, less_or_equal};
  const auto test = tests.at(code / 2);
  return test ? std::optional(Condition{*test, code % 2 == 1}) : std::nullopt;
}

ZydisDecoder decoder_for(bool is_32_bit) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder,
                   is_32_bit ? ZYDIS_MACHINE_MODE_LONG_COMPAT_32 : ZYDIS_MACHINE_MODE_LONG_64,
                   is_32_bit ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
  return decoder;
}

// Every indirect jump counts as computed here.
InstructionOutline outline_of(const ZydisDecodedInstruction& decoded) {
  const ZydisMnemonic mnemonic = decoded.mnemonic;
  InstructionOutline outline{decoded.length, Flow::next,
                             mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_INT3};
  const bool is_direct = decoded.raw.imm[0].is_relative != 0;
  if (is_direct) outline.target = decoded.length + decoded.raw.imm[0].value.s;
  if (decoded.meta.category == ZYDIS_CATEGORY_CALL) {
    outline.flow = Flow::call;
  } else if (mnemonic == ZYDIS_MNEMONIC_JMP) {
    outline.flow = is_direct ? Flow::jump : Flow::computed_jump;
  } else if (is_direct) {
    outline.flow = Flow::branch;
  } else if (decoded.meta.category == ZYDIS_CATEGORY_RET) {
    outline.flow = Flow::ret;
  } else if (mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_HLT) {
    outline.flow = Flow::stop;
  }
  return outline;
}

class X86Reader {
 public:
  X86Reader(const ZydisDecodedInstruction& decoded, std::span<const ZydisDecodedOperand> operands)
      : decoded_(decoded), operands_(operands) {}

  Instruction read() {
    read_flow();
    result_.traps = decoded_.meta.category == ZYDIS_CATEGORY_INTERRUPT;
    read_written();
    if (decoded_.machine_mode == ZYDIS_MACHINE_MODE_LONG_64) result_.result = read_sum();
    if (const ZydisDecodedOperand* operand = memory_operand()) read_access(*operand);
    if (result_.result || copies_from_memory()) result_.destinations[0] = register_of(operands_[0]);
    if (copies_from_memory()) result_.filling = read_filling();
    if (decoded_.mnemonic == ZYDIS_MNEMONIC_STI) result_.unmasks = Instruction::Unmasks::after_next;
    if (decoded_.mnemonic == ZYDIS_MNEMONIC_POPFQ) result_.unmasks = Instruction::Unmasks::at_once;
    if (!result_.result) result_.derivation = read_derivation();
    if (decoded_.machine_mode == ZYDIS_MACHINE_MODE_LONG_64) result_.cut = read_cut();
    if (copies_to_memory()) result_.sources[0] = register_of(operands_[result_.step ? 0 : 1]);
    result_.clobbered &= ~set_of(result_.destinations[0]);
    if (result_.step) result_.clobbered &= ~set_of(result_.step->pointer);
    return result_;
  }

 private:
  [[nodiscard]] bool is_one_of(std::initializer_list<ZydisMnemonic> mnemonics) const {
    return std::ranges::find(mnemonics, decoded_.mnemonic) != mnemonics.end();
  }

  void read_flow() {
    const InstructionOutline outline = outline_of(decoded_);
    result_.length = outline.length;
    result_.flow = outline.flow;
    result_.is_padding = outline.is_padding;
    result_.target = outline.target;
    if (outline.flow == Flow::call) {
      result_.callee = register_of(operands_[0]);
    } else if (outline.flow == Flow::computed_jump) {
      // A slot without an index is no jump table, but holds a function's address.
      const bool is_tail_call = operands_[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
                                operands_[0].mem.index == ZYDIS_REGISTER_NONE &&
                                number_of(operands_[0].mem.base) == instruction_start;
      if (is_tail_call) result_.flow = Flow::stop;
    } else if (outline.flow == Flow::branch) {
      const u32 row = decoded_.opcode & 0xf0U;
      if (row == 0x70 || row == 0x80) result_.condition = condition_of(decoded_.opcode & 0xfU);
    }
  }

  // Of two memory operands, the one that the programmer wrote; for a string instruction, that at
  // rdi.
  [[nodiscard]] const ZydisDecodedOperand* memory_operand() const {
    if (result_.is_padding) return nullptr;
    const ZydisDecodedOperand* found = nullptr;
    for (const ZydisDecodedOperand& operand : operands_) {
      if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
      if (operand.mem.type != ZYDIS_MEMOP_TYPE_MEM && operand.mem.type != ZYDIS_MEMOP_TYPE_VSIB)
        continue;
      if (found == nullptr || (is_string() && operand.mem.segment == ZYDIS_REGISTER_ES))
        found = &operand;
    }
    return found;
  }

  [[nodiscard]] bool is_string() const { return decoded_.meta.category == ZYDIS_CATEGORY_STRINGOP; }

  [[nodiscard]] bool copies_from_memory() const {
    return result_.memory && result_.memory->loads &&
           is_one_of({ZYDIS_MNEMONIC_MOV, ZYDIS_MNEMONIC_MOVZX, ZYDIS_MNEMONIC_MOVSX,
                      ZYDIS_MNEMONIC_MOVSXD, ZYDIS_MNEMONIC_POP});
  }

  [[nodiscard]] Instruction::Filling read_filling() const {
    using Filling = Instruction::Filling;
    if (operands_[0].size == 64 && decoded_.mnemonic == ZYDIS_MNEMONIC_MOVSXD)
      return Filling::with_sign_of_32;
    const bool is_whole =
        operands_[0].size >= 32 && is_one_of({ZYDIS_MNEMONIC_MOV, ZYDIS_MNEMONIC_MOVZX});
    return is_whole ? Filling::with_zeroes : Filling::unknown;
  }

  [[nodiscard]] bool copies_to_memory() const {
    return result_.memory && result_.memory->stores &&
           is_one_of({ZYDIS_MNEMONIC_MOV, ZYDIS_MNEMONIC_PUSH});
  }

  [[nodiscard]] Sum address_of(const ZydisDecodedOperand& operand) const {
    const Term base{number_of(operand.mem.base)};
    const Term index{number_of(operand.mem.index), std::max<u64>(operand.mem.scale, 1)};
    const u64 to_end = base.number == instruction_start ? decoded_.length : 0;
    return {{base, index}, static_cast<u64>(operand.mem.disp.value) + to_end};
  }

  void read_access(const ZydisDecodedOperand& operand) {
    MemoryOperand memory{.address = address_of(operand),
                         .address_bits = decoded_.address_width,
                         .width = operand.size / 8U};
    memory.prefetches = decoded_.meta.category == ZYDIS_CATEGORY_PREFETCH ||
                        decoded_.meta.category == ZYDIS_CATEGORY_PREFETCHWT1;
    memory.loads = !memory.prefetches && (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
    memory.stores = !memory.prefetches && (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    memory.may_test_nil = decoded_.mnemonic == ZYDIS_MNEMONIC_TEST &&
                          operands_[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                          operands_[1].reg.value == ZYDIS_REGISTER_AL;
    memory.is_real =
        operand.element_count == 1 && (operand.element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
                                       operand.element_type == ZYDIS_ELEMENT_TYPE_FLOAT64);
    if (operand.mem.segment == ZYDIS_REGISTER_FS) memory.segment = MemoryOperand::Segment::fs;
    if (operand.mem.segment == ZYDIS_REGISTER_GS) memory.segment = MemoryOperand::Segment::gs;
    if (operand.mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
      memory.form = MemoryOperand::Form::gather;
    } else if (is_unsupported(operand)) {
      memory.form = MemoryOperand::Form::unsupported;
    } else if (is_string()) {
      constexpr u64 prefixes =
          ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
      const Register pointer = memory.address.terms[0].number;
      result_.is_string = true;
      result_.copies = (decoded_.opcode & 0xfeU) == 0xa4;
      result_.repeats = (decoded_.attributes & prefixes) != 0;
      result_.step = {pointer, pointer, memory.width};
    } else {
      read_stack_step(operand, memory);
    }
    result_.memory = memory;
    result_.fuses =
        memory.loads && !memory.stores &&
        is_one_of({ZYDIS_MNEMONIC_CMP, ZYDIS_MNEMONIC_TEST, ZYDIS_MNEMONIC_ADD, ZYDIS_MNEMONIC_SUB,
                   ZYDIS_MNEMONIC_AND, ZYDIS_MNEMONIC_OR, ZYDIS_MNEMONIC_XOR});
  }

  void read_stack_step(const ZydisDecodedOperand& operand, MemoryOperand& memory) {
    const bool pushes = decoded_.meta.category == ZYDIS_CATEGORY_PUSH;
    const bool leaves = decoded_.mnemonic == ZYDIS_MNEMONIC_LEAVE;
    if (!pushes && !leaves && decoded_.meta.category != ZYDIS_CATEGORY_POP) return;
    const Register top = leaves ? rbp : rsp;
    const u64 distance = pushes ? -u64{memory.width} : memory.width;
    result_.step = {rsp, top, distance};
    if (operand.visibility != ZYDIS_OPERAND_VISIBILITY_EXPLICIT) {
      memory.address = {{Term{top}}, pushes ? distance : 0};
      memory.address_bits = decoded_.stack_width;
    } else if (!pushes && memory.address.terms[0].number == rsp) {
      // A pop into memory moves the stack pointer first.
      memory.address.constant += distance;
    }
  }

  [[nodiscard]] bool is_unsupported(const ZydisDecodedOperand& operand) const {
    const ZydisRegister segment = operand.mem.segment;
    // In a 32-bit process these have their bases in a descriptor table.
    if (decoded_.machine_mode != ZYDIS_MACHINE_MODE_LONG_64 &&
        (segment == ZYDIS_REGISTER_FS || segment == ZYDIS_REGISTER_GS)) {
      return true;
    }
    // A bit number in a register reaches beyond the operand.
    if (is_one_of({ZYDIS_MNEMONIC_BT, ZYDIS_MNEMONIC_BTC, ZYDIS_MNEMONIC_BTR, ZYDIS_MNEMONIC_BTS}))
      return operands_[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
    return is_one_of({ZYDIS_MNEMONIC_XLAT, ZYDIS_MNEMONIC_ENTER}) ||
           decoded_.meta.category == ZYDIS_CATEGORY_AMX_TILE;
  }

  void read_written() {
    // The kernel or a hypervisor changes more than the instruction says.
    const ZydisInstructionCategory category = decoded_.meta.category;
    if (category == ZYDIS_CATEGORY_SYSCALL || category == ZYDIS_CATEGORY_INTERRUPT ||
        category == ZYDIS_CATEGORY_VTX || category == ZYDIS_CATEGORY_SYSTEM) {
      return;
    }
    result_.clobbered = 0;
    for (const ZydisDecodedOperand& operand : operands_) {
      if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0)
        result_.clobbered |= set_of(register_of(operand));
    }
  }

  [[nodiscard]] std::optional<Sum> read_sum() const {
    if (decoded_.operand_count_visible < 2) return {};
    const Register target = register_of(operands_[0]);
    const ZydisDecodedOperand& source = operands_[1];
    const bool is_number = source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    const u64 number = is_number ? source.imm.value.u : 0;
    const Register other = register_of(source);
    const bool is_simple = is_number || other != no_register;
    if (target == no_register) return {};
    if (operands_[0].size == 32 && decoded_.mnemonic == ZYDIS_MNEMONIC_MOV && is_simple)
      return Sum{{Term{other, 1, Term::Part::unsigned_32}}, static_cast<u32>(number)};
    if (operands_[0].size != 64) return {};
    if (decoded_.mnemonic == ZYDIS_MNEMONIC_LEA && decoded_.address_width == 64)
      return address_of(source);
    if (!is_simple) return {};
    switch (decoded_.mnemonic) {
      case ZYDIS_MNEMONIC_MOV: return Sum{{Term{other}}, number};
      case ZYDIS_MNEMONIC_MOVSXD: return Sum{{Term{other, 1, Term::Part::signed_32}}};
      case ZYDIS_MNEMONIC_ADD: return Sum{{Term{target}, Term{other}}, number};
      case ZYDIS_MNEMONIC_SHL:
        if (!is_number) return {};
        return Sum{{Term{target, u64{1} << (number % 64)}}};
      default: return {};
    }
  }

  [[nodiscard]] std::optional<Cut> read_cut() const {
    if (!is_one_of({ZYDIS_MNEMONIC_AND, ZYDIS_MNEMONIC_SHR})) return {};
    const Register target = register_of(operands_[0]);
    const auto width = static_cast<u8>(operands_[0].size);
    if (target == no_register || width < 32) return {};
    const bool shifts = decoded_.mnemonic == ZYDIS_MNEMONIC_SHR;
    if (operands_[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
      const Register mask = register_of(operands_[1]);
      if (shifts || mask == no_register) return {};
      return Cut{target, width, 0, mask};
    }
    const u64 number = operands_[1].imm.value.u & ~u64{0} >> (64 - width);
    if (shifts) return Cut{target, width, static_cast<u8>(number % width)};
    if (!std::has_single_bit(number + 1)) return {};
    return Cut{target, static_cast<u8>(std::countr_one(number))};
  }

  [[nodiscard]] std::optional<Derivation> read_derivation() const {
    using enum Derivation::Kind;
    const Register to = operands_.empty() ? no_register : register_of(operands_[0]);
    if (to == no_register) return {};
    if (decoded_.meta.category == ZYDIS_CATEGORY_SETCC) return Derivation{truth, to};
    if (operands_[0].size < 32 || operands_.size() < 2) return {};
    constexpr u64 minus = ~u64{0};
    const Term::Part part = operands_[0].size == 64 ? Term::Part::whole : Term::Part::unsigned_32;
    const auto times = [part](Register number, u64 factor) { return Term{number, factor, part}; };
    const auto number_in = [](const ZydisDecodedOperand& operand) {
      return operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? operand.imm.value.u : 0;
    };
    const Register other = register_of(operands_[1]);
    const u64 number = number_in(operands_[1]);
    const bool loads = result_.memory.has_value();
    if (decoded_.meta.category == ZYDIS_CATEGORY_CMOV)
      return Derivation{choice, to, {{times(to, 1), times(other, 1)}}, no_register, loads};
    if (decoded_.mnemonic == ZYDIS_MNEMONIC_ADD)
      return Derivation{sum, to, {{times(to, 1), times(other, 1)}, number}, no_register, loads};
    if (decoded_.mnemonic == ZYDIS_MNEMONIC_IMUL && decoded_.operand_count_visible == 3) {
      return Derivation{
          sum, to, {{Term{}, times(other, number_in(operands_[2]))}}, no_register, loads};
    }
    if (loads) return {};
    switch (decoded_.mnemonic) {
      case ZYDIS_MNEMONIC_SUB:
        return Derivation{sum, to, {{times(to, 1), times(other, minus)}, -number}};
      case ZYDIS_MNEMONIC_INC: return Derivation{sum, to, {{times(to, 1)}, 1}};
      case ZYDIS_MNEMONIC_DEC: return Derivation{sum, to, {{times(to, 1)}, minus}};
      case ZYDIS_MNEMONIC_NEG: return Derivation{sum, to, {{times(to, minus)}}};
      case ZYDIS_MNEMONIC_NOT: return Derivation{sum, to, {{times(to, minus)}, minus}};
      case ZYDIS_MNEMONIC_LEA: return Derivation{sum, to, narrowed(address_of(operands_[1]))};
      case ZYDIS_MNEMONIC_MOVZX: return Derivation{sum, to, narrowed({{Term{other}}})};
      case ZYDIS_MNEMONIC_CDQE: return Derivation{sum, to, narrowed({{Term{to}}})};
      case ZYDIS_MNEMONIC_XOR:
        return other == to ? std::optional(Derivation{sum, to}) : std::nullopt;
      case ZYDIS_MNEMONIC_IMUL:
        if (decoded_.operand_count_visible != 2) return {};
        return Derivation{product, to, {{times(to, 1), times(other, 1)}}};
      case ZYDIS_MNEMONIC_SHL:
        if (other != no_register) return {};
        return Derivation{sum, to, {{times(to, u64{1} << (number % 64))}}};
      case ZYDIS_MNEMONIC_AND:
        if (other != no_register) return {};
        return Derivation{mask, to, {{times(to, 1)}, number}};
      default: return {};
    }
  }

  static Sum narrowed(Sum sum) {
    for (Term& term : sum.terms) term.part = Term::Part::unsigned_32;
    return sum;
  }

  const ZydisDecodedInstruction& decoded_;
  std::span<const ZydisDecodedOperand> operands_;
  Instruction result_;
};

}  // namespace

std::optional<InstructionOutline> outline_x86(Code code, bool is_32_bit) {
  ZydisDecoder decoder = decoder_for(is_32_bit);
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
  ZydisDecodedInstruction decoded;
  if (ZYAN_FAILED(
          ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(), code.size(), &decoded)))
    return {};
  const InstructionOutline outline = outline_of(decoded);
  // Only its operand tells whether such a jump is a tail call.
  if (outline.flow != Flow::computed_jump) return outline;
  const auto whole = decode_x86(code, is_32_bit);
  return whole ? std::optional(InstructionOutline::of(*whole)) : std::nullopt;
}

std::optional<Instruction> decode_x86(Code code, bool is_32_bit) {
  const ZydisDecoder decoder = decoder_for(is_32_bit);
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  if (ZYAN_FAILED(
          ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands.data()))) {
    return {};
  }
  return X86Reader(decoded, std::span(operands).first(decoded.operand_count)).read();
}

}  // namespace addrtop::decode
