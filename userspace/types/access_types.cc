#include "types/access_types.h"

#include <fmt/format.h>

#include "types/calls.h"
#include "types/dwarf_function.h"

namespace addrtop::types {

AccessTypes::AccessTypes(Binary& binary, Program* program, FindVariable find_variable,
                         FindOrigin find_origin)
    : binary_(binary) {
  if (program != nullptr)
    memory_.emplace(binary, *program, std::move(find_variable), std::move(find_origin));
}

TypedAccess AccessTypes::at(u64 address) { return find(address, false); }
TypedAccess AccessTypes::before(u64 address) { return find(address - 1, true); }

TypedAccess AccessTypes::find(u64 byte, bool is_last) {
  const auto bounds = binary_.function_at(byte);
  if (!bounds) return {.why_not = Untyped::no_code};
  const auto [known, is_new] = functions_.try_emplace(bounds->start);
  if (is_new) known->second = analyse(*bounds);
  const auto* answer = known->second.find(byte - bounds->start, is_last);
  if (answer == nullptr) return {.why_not = Untyped::no_code};
  return answer->access != nullptr
             ? *answer->access
             : access_by_offset(bounds->start + answer->offset, answer->length);
}

// Without DWARF, the offset from a register is the best hint at a member.
TypedAccess AccessTypes::access_by_offset(u64 address, u8 length) const {
  const decode::Isa isa = decode::isa_of(binary_.file().header()).value();
  const auto instruction = decode::decode_instruction(isa, binary_.read_code(address, length));
  if (!instruction) return {.why_not = Untyped::no_code};
  if (!instruction->memory) return {.why_not = Untyped::no_access};
  const decode::MemoryOperand& operand = *instruction->memory;
  const decode::Register base = operand.address.terms[0].number;
  const auto offset = static_cast<i64>(operand.address.constant);
  const bool has_base = operand.form == decode::MemoryOperand::Form::plain &&
                        operand.segment == decode::MemoryOperand::Segment::none &&
                        base < decode::instruction_start && base != stack_pointer_of(isa);
  return {.member = has_base ? fmt::format("{:+#x}", offset) : "", .why_not = Untyped::no_dwarf};
}

FunctionAccesses AccessTypes::analyse(Bounds bounds) {
  decode::DecodedFunctions decoded(binary_);
  const decode::FunctionCode* code = decoded.function_at(bounds.start);
  if (code == nullptr) return {};
  const auto function = memory_ && code->isa() != decode::Isa::x86_32
                            ? memory_->program().index.function_at(bounds.start)
                            : std::nullopt;
  if (!function || !memory_->program().index.has_types_beside(*function))
    return FunctionAccesses(*code);
  if (code->size() > FunctionAccesses::most_instructions) return {};
  DwarfFunction facts(binary_, *memory_, *function, *code);
  return {*memory_, facts, accesses_};
}

}  // namespace addrtop::types
