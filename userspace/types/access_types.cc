#include "types/access_types.h"

#include <fmt/format.h>

#include "types/flow.h"

namespace addrtop::types {
namespace {

// The analysis takes about a kilobyte for each instruction while it runs.
constexpr u32 most_instructions = 48'000;

}  // namespace

AccessTypes::AccessTypes(Binary& binary, Program* program, FindVariable find_variable)
    : binary_(binary) {
  if (program != nullptr) memory_.emplace(binary, *program, std::move(find_variable));
}

TypedAccess AccessTypes::at(u64 address) { return find(address, false); }
TypedAccess AccessTypes::before(u64 address) { return find(address - 1, true); }

TypedAccess AccessTypes::find(u64 byte, bool is_last) {
  const auto bounds = binary_.function_at(byte);
  if (!bounds) return {.why_not = Untyped::no_code};
  const auto [known, is_new] = functions_.try_emplace(bounds->start);
  if (is_new) known->second = analyse(*bounds);
  const Answers& answers = known->second;
  const u64 offset = byte - bounds->start;
  const auto after = std::ranges::upper_bound(answers, offset, {}, &Answer::offset);
  if (after == answers.begin()) return {.why_not = Untyped::no_code};
  const Answer& answer = *std::prev(after);
  if (offset != answer.offset + (is_last ? answer.length - 1U : 0))
    return {.why_not = Untyped::no_code};
  return answer.access != nullptr ? *answer.access
                                  : access_by_offset(bounds->start + answer.offset, answer.length);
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

AccessTypes::Answers AccessTypes::analyse(Bounds bounds) {
  decode::DecodedFunctions decoded(binary_);
  const decode::FunctionCode* code = decoded.function_at(bounds.start);
  if (code == nullptr) return {};
  Answers answers(code->size());
  for (u32 index = 0; index < code->size(); ++index) {
    const u32 offset = code->offset_of(index);
    answers[index] = {offset,
                      index + 1 < code->size()
                          ? static_cast<u8>(code->offset_of(index + 1) - offset)
                          : code->instruction(index).length,
                      nullptr};
  }
  const auto function = memory_ && code->isa() != decode::Isa::x86_32
                            ? memory_->program().index.function_at(bounds.start)
                            : std::nullopt;
  if (!function || !memory_->program().index.has_types_beside(*function)) return answers;
  if (code->size() > most_instructions) return {};
  Interpreter interpreter(binary_, *memory_, *function, *code);
  follow_flow(*code, interpreter);

  const TypedAccess* no_access = keep({.why_not = Untyped::no_access});
  std::map<std::tuple<const Value*, u32, bool, const Value*>, const TypedAccess*> named;
  for (u32 index = 0; index < code->size(); ++index) {
    const auto& operand = interpreter.instructions()[index].memory;
    answers[index].access = no_access;
    if (!operand) continue;
    const Value* address = interpreter.address_at(index);
    const Access access{operand->width, operand->is_real};
    const Value* loaded = interpreter.loaded_at(index);
    const TypedAccess*& known = named[{address, access.width, access.is_real, loaded}];
    if (known == nullptr)
      known = keep(address != nullptr ? memory_->name(*address, access, loaded)
                                      : TypedAccess{.why_not = Untyped::compiler_data});
    answers[index].access = known;
  }
  return answers;
}

}  // namespace addrtop::types
