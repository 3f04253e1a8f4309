#include "capture/bpf/known_values.h"

#include <cstring>
#include <type_traits>

namespace addrtop {
namespace {

template <typename Word>
std::optional<Word> computed(int operation, Word left, Word right) {
  const Word shift = right % (8 * sizeof(Word));
  switch (operation) {
    case BPF_ADD: return left + right;
    case BPF_SUB: return left - right;
    case BPF_MUL: return left * right;
    case BPF_DIV: return right != 0 ? std::optional(left / right) : std::nullopt;
    case BPF_MOD: return right != 0 ? std::optional(left % right) : std::nullopt;
    case BPF_OR: return left | right;
    case BPF_AND: return left & right;
    case BPF_XOR: return left ^ right;
    case BPF_LSH: return left << shift;
    case BPF_RSH: return left >> shift;
    case BPF_ARSH: return static_cast<Word>(static_cast<std::make_signed_t<Word>>(left) >> shift);
    case BPF_NEG: return -left;
    default: return {};
  }
}

template <typename Word>
std::optional<bool> compared(int operation, Word left, Word right) {
  const auto signed_left = static_cast<std::make_signed_t<Word>>(left);
  const auto signed_right = static_cast<std::make_signed_t<Word>>(right);
  switch (operation) {
    case BPF_JEQ: return left == right;
    case BPF_JNE: return left != right;
    case BPF_JGT: return left > right;
    case BPF_JGE: return left >= right;
    case BPF_JLT: return left < right;
    case BPF_JLE: return left <= right;
    case BPF_JSGT: return signed_left > signed_right;
    case BPF_JSGE: return signed_left >= signed_right;
    case BPF_JSLT: return signed_left < signed_right;
    case BPF_JSLE: return signed_left <= signed_right;
    case BPF_JSET: return (left & right) != 0;
    default: return {};
  }
}

KnownValue arithmetic_result(const WholeInstruction& instruction, KnownValue left,
                             KnownValue right) {
  // An offset marks the signed forms of newer instruction sets.
  if (instruction.off != 0) return {};
  const int operation = instruction.operation();
  const bool has_64_bits = instruction.has_64_bits();
  if (operation == BPF_MOV) {
    if (has_64_bits) return right;
    return right.is_number() ? KnownValue::of(static_cast<u32>(right.bits)) : KnownValue{};
  }
  if (left.is_number() && right.is_number()) {
    std::optional<u64> result = computed(operation, left.bits, right.bits);
    if (!has_64_bits)
      result = computed(operation, static_cast<u32>(left.bits), static_cast<u32>(right.bits));
    return result ? KnownValue::of(*result) : KnownValue{};
  }
  const KnownValue zero = KnownValue::of(0);
  if ((operation == BPF_AND || operation == BPF_MUL) && (left == zero || right == zero))
    return zero;
  if (operation != BPF_ADD || !has_64_bits) return {};
  if (left.is_number()) std::swap(left, right);
  if (left.kind != KnownValue::Kind::place || !right.is_number()) return {};
  return {left.kind, left.map, left.bits + right.bits};
}

KnownValue loaded_from(KnownValue base, const WholeInstruction& load,
                       const ConstantMaps& constants) {
  if (base.kind != KnownValue::Kind::place || BPF_MODE(load.code) != BPF_MEM) return {};
  constexpr std::array<std::size_t, 4> widths{4, 2, 1, 8};  // BPF_W, BPF_H, BPF_B and BPF_DW
  const std::size_t width = widths.at(BPF_SIZE(load.code) / BPF_H);
  const std::vector<u8>& bytes = constants.at(base.map);
  const u64 offset = base.bits + static_cast<u64>(load.off);
  if (offset > bytes.size() || width > bytes.size() - offset) return {};
  u64 number = 0;
  std::memcpy(&number, &bytes[offset], width);
  return KnownValue::of(number);
}

}  // namespace

KnownValue source_of(const WholeInstruction& instruction, const KnownRegisters& registers) {
  return instruction.has_source_register() ? registers.at(instruction.src_reg)
                                           : KnownValue::of(static_cast<u64>(instruction.imm));
}

KnownValue result_of(const WholeInstruction& instruction, const KnownRegisters& registers,
                     const ConstantMaps& constants) {
  if (instruction.is_arithmetic()) {
    return arithmetic_result(instruction, registers.at(instruction.dst_reg),
                             source_of(instruction, registers));
  }
  if (!instruction.is_wide())
    return loaded_from(registers.at(instruction.src_reg), instruction, constants);
  const u64 high = static_cast<u32>(instruction.high_imm);
  if (instruction.src_reg == 0)
    return KnownValue::of(high << 32 | static_cast<u32>(instruction.imm));
  if (instruction.src_reg != BPF_PSEUDO_MAP_VALUE || !constants.contains(instruction.imm))
    return {};
  return {KnownValue::Kind::place, instruction.imm, high};
}

std::optional<bool> is_taken(const WholeInstruction& branch, const KnownRegisters& registers) {
  const KnownValue left = registers.at(branch.dst_reg);
  const KnownValue right = source_of(branch, registers);
  if (!left.is_number() || !right.is_number()) return {};
  if (branch.has_64_bits()) return compared(branch.operation(), left.bits, right.bits);
  return compared(branch.operation(), static_cast<u32>(left.bits), static_cast<u32>(right.bits));
}

}  // namespace addrtop
