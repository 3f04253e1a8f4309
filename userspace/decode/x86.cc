#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <bit>

#include "decode/instruction.h"

namespace addrtop::decode {
namespace {

constexpr u8 perf_rsp = 7;

// AT_NO_REGISTER for all but the general registers and the ip.
u8 perf_number(ZydisRegister part) {
  if (part == ZYDIS_REGISTER_RIP || part == ZYDIS_REGISTER_EIP) return AT_REGISTER_IP;
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return AT_NO_REGISTER;
  constexpr std::array<u8, 16> numbers{0,  2,  3,  1,  perf_rsp, 6,  4,  5,
                                       16, 17, 18, 19, 20,       21, 22, 23};
  return numbers.at(static_cast<std::size_t>(whole - ZYDIS_REGISTER_RAX));
}

// For the low four bits of a jcc's opcode. Nothing for parity, which samples do not carry.
std::optional<u64> when_condition_holds(u32 code) {
  constexpr u64 carry = when_set(AT_CARRY);
  constexpr u64 zero = when_set(AT_ZERO);
  constexpr u64 sign = when_set(AT_SIGN);
  constexpr u64 overflow = when_set(AT_OVERFLOW);
  constexpr std::array<u64, 8> tests{
      overflow, carry, zero, carry | zero, sign, 0, sign ^ overflow, zero | (sign ^ overflow)};
  const u64 when = tests.at(code / 2);
  if (when == 0) return {};
  return code % 2 == 0 ? when : ~when;
}

class X86Reader {
 public:
  X86Reader(const ZydisDecodedInstruction& decoded, std::span<const ZydisDecodedOperand> operands)
      : decoded_(decoded), operands_(operands) {}

  Instruction read() {
    result_.length = decoded_.length;
    read_flow();
    result_.is_padding = is_one_of({ZYDIS_MNEMONIC_NOP, ZYDIS_MNEMONIC_INT3});
    read_written();
    if (decoded_.machine_mode == ZYDIS_MACHINE_MODE_LONG_64) result_.sum = read_sum();
    if (const ZydisDecodedOperand* operand = memory_operand()) read_access(*operand);
    return result_;
  }

 private:
  [[nodiscard]] bool is_one_of(std::initializer_list<ZydisMnemonic> mnemonics) const {
    return std::ranges::find(mnemonics, decoded_.mnemonic) != mnemonics.end();
  }

  void read_flow() {
    const ZydisInstructionCategory category = decoded_.meta.category;
    const bool is_direct = decoded_.raw.imm[0].is_relative != 0;
    if (is_direct) result_.target = decoded_.length + decoded_.raw.imm[0].value.s;
    if (category == ZYDIS_CATEGORY_CALL) {
      result_.flow = Flow::call;
    } else if (decoded_.mnemonic == ZYDIS_MNEMONIC_JMP) {
      // A slot without an index is no jump table, but holds a function's address.
      const bool is_tail_call = operands_[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
                                operands_[0].mem.index == ZYDIS_REGISTER_NONE &&
                                perf_number(operands_[0].mem.base) == AT_REGISTER_IP;
      const Flow indirect = is_tail_call ? Flow::stop : Flow::computed_jump;
      result_.flow = is_direct ? Flow::jump : indirect;
    } else if (is_direct) {
      result_.flow = Flow::branch;
      const u32 row = decoded_.opcode & 0xf0U;
      const auto when = when_condition_holds(decoded_.opcode & 0xfU);
      if ((row == 0x70 || row == 0x80) && when) {
        result_.taken_when = *when;
        result_.passed_when = ~*when;
      }
    } else if (category == ZYDIS_CATEGORY_RET ||
               is_one_of({ZYDIS_MNEMONIC_UD2, ZYDIS_MNEMONIC_HLT})) {
      result_.flow = Flow::stop;
    }
  }

  // Of two, the one that the programmer wrote; for a string instruction, that at rdi.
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

  void read_access(const ZydisDecodedOperand& operand) {
    at_way& way = result_.access;
    const u32 width = operand.size / 8U;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) way.op |= AT_OP_LOAD;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) way.op |= AT_OP_STORE;
    const bool is_prefetch = decoded_.meta.category == ZYDIS_CATEGORY_PREFETCH ||
                             decoded_.meta.category == ZYDIS_CATEGORY_PREFETCHWT1;
    if (is_prefetch) way.op = AT_OP_PREFETCH;
    way.access = at_access(read_address(operand, width), is_prefetch ? 0 : width);
    result_.fuses =
        way.op == AT_OP_LOAD &&
        is_one_of({ZYDIS_MNEMONIC_CMP, ZYDIS_MNEMONIC_TEST, ZYDIS_MNEMONIC_ADD, ZYDIS_MNEMONIC_SUB,
                   ZYDIS_MNEMONIC_AND, ZYDIS_MNEMONIC_OR, ZYDIS_MNEMONIC_XOR});
  }

  at_recovery read_address(const ZydisDecodedOperand& operand, u32 width) {
    const auto& memory = operand.mem;
    if (memory.type == ZYDIS_MEMOP_TYPE_VSIB) return AT_GATHER;
    if (is_unsupported(operand)) return AT_UNSUPPORTED_FORM;
    at_way& way = result_.access;
    way.base = perf_number(memory.base);
    way.index = perf_number(memory.index);
    way.shift = static_cast<u8>(memory.scale == 0 ? 0 : std::countr_zero(memory.scale));
    way.displacement = memory.disp.value + (way.base == AT_REGISTER_IP ? decoded_.length : 0);
    way.dropped_bits = static_cast<u8>(64 - decoded_.address_width);
    if (memory.segment == ZYDIS_REGISTER_FS) way.segment = AT_REGISTER_FS;
    if (memory.segment == ZYDIS_REGISTER_GS) way.segment = AT_REGISTER_GS;

    if (is_string()) {
      constexpr u64 prefixes =
          ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
      result_.is_string = true;
      result_.repeats = (decoded_.attributes & prefixes) != 0;
      way.displacement = -std::int64_t{width};
      return AT_RECOVERED;
    }
    const bool pushes = decoded_.meta.category == ZYDIS_CATEGORY_PUSH;
    const bool pops =
        decoded_.meta.category == ZYDIS_CATEGORY_POP || decoded_.mnemonic == ZYDIS_MNEMONIC_LEAVE;
    if (pushes || pops) return read_stack_address(operand, width, pushes);
    return overwrites(way.base) || overwrites(way.index) ? AT_REGISTER_OVERWRITTEN : AT_RECOVERED;
  }

  // The stack pointer has moved, but by a known distance.
  at_recovery read_stack_address(const ZydisDecodedOperand& operand, u32 width, bool pushes) {
    at_way& way = result_.access;
    if (operand.visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT) {
      if (pushes && way.base == perf_rsp) way.displacement += width;
      return AT_RECOVERED;
    }
    const ZydisDecodedOperand& first = operands_[0];
    if (!pushes && first.visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
        first.type == ZYDIS_OPERAND_TYPE_REGISTER && perf_number(first.reg.value) == perf_rsp) {
      return AT_REGISTER_OVERWRITTEN;
    }
    way.base = perf_rsp;
    way.displacement = pushes ? 0 : -std::int64_t{width};
    way.dropped_bits = static_cast<u8>(64 - decoded_.stack_width);
    return AT_RECOVERED;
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
    result_.written = 0;
    for (const ZydisDecodedOperand& operand : operands_) {
      if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER ||
          (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) {
        continue;
      }
      if (const u8 number = perf_number(operand.reg.value); number < AT_REGISTER_IP)
        result_.written |= u64{1} << number;
    }
  }

  [[nodiscard]] std::optional<Sum> read_sum() const {
    if (decoded_.operand_count_visible < 2 || operands_[0].type != ZYDIS_OPERAND_TYPE_REGISTER)
      return {};
    const u8 target = perf_number(operands_[0].reg.value);
    const ZydisDecodedOperand& source = operands_[1];
    const bool is_number = source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    const u64 number = is_number ? source.imm.value.u : 0;
    const u8 other = source.type == ZYDIS_OPERAND_TYPE_REGISTER ? perf_number(source.reg.value)
                                                                : u8{AT_NO_REGISTER};
    const bool is_simple = is_number || other != AT_NO_REGISTER;
    if (target >= AT_REGISTER_IP) return {};
    if (operands_[0].size == 32 && decoded_.mnemonic == ZYDIS_MNEMONIC_MOV && is_simple)
      return Sum{target, {Term{other, 1, AT_INDEX_UNSIGNED_32}}, static_cast<u32>(number)};
    if (operands_[0].size != 64) return {};
    if (decoded_.mnemonic == ZYDIS_MNEMONIC_LEA && decoded_.address_width == 64) {
      const u8 base = perf_number(source.mem.base);
      const Term index{perf_number(source.mem.index), std::max<u64>(source.mem.scale, 1)};
      const u64 to_end = base == AT_REGISTER_IP ? decoded_.length : 0;
      return Sum{target, {Term{base}, index}, static_cast<u64>(source.mem.disp.value) + to_end};
    }
    if (!is_simple) return {};
    switch (decoded_.mnemonic) {
      case ZYDIS_MNEMONIC_MOV: return Sum{target, {Term{other}}, number};
      case ZYDIS_MNEMONIC_MOVSXD: return Sum{target, {Term{other, 1, AT_INDEX_SIGNED_32}}};
      case ZYDIS_MNEMONIC_ADD: return Sum{target, {Term{target}, Term{other}}, number};
      case ZYDIS_MNEMONIC_SHL:
        if (!is_number) return {};
        return Sum{target, {Term{target, u64{1} << (number % 64)}}};
      default: return {};
    }
  }

  [[nodiscard]] bool overwrites(u8 number) const {
    return number < AT_REGISTER_IP && (result_.written >> number & 1) != 0;
  }

  const ZydisDecodedInstruction& decoded_;
  std::span<const ZydisDecodedOperand> operands_;
  Instruction result_;
};

}  // namespace

std::optional<Instruction> decode_x86(Code code, bool is_32_bit) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder,
                   is_32_bit ? ZYDIS_MACHINE_MODE_LONG_COMPAT_32 : ZYDIS_MACHINE_MODE_LONG_64,
                   is_32_bit ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  if (ZYAN_FAILED(
          ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands.data()))) {
    return {};
  }
  return X86Reader(decoded, std::span(operands).first(decoded.operand_count)).read();
}

}  // namespace addrtop::decode
