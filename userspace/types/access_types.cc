#include "types/access_types.h"

#include <fmt/format.h>

#include "types/flow.h"

namespace addrtop::types {
namespace {

// The analysis takes about a kilobyte for each instruction while it runs.
constexpr u32 most_instructions = 48'000;

// Without DWARF, the offset from a register is the best hint at a member.
TypedAccess access_by_offset(const decode::Instruction& instruction, decode::Register sp) {
  const decode::MemoryOperand& operand = instruction.memory.value();
  const decode::Register base = operand.address.terms[0].number;
  const auto offset = static_cast<i64>(operand.address.constant);
  const bool has_base = operand.form == decode::MemoryOperand::Form::plain &&
                        operand.segment == decode::MemoryOperand::Segment::none &&
                        base < decode::instruction_start && base != sp;
  return {.member = has_base ? fmt::format("{:+#x}", offset) : "", .why_not = Untyped::no_dwarf};
}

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
  return answer.access != nullptr ? *answer.access : TypedAccess{.why_not = Untyped::no_access};
}

AccessTypes::Answers AccessTypes::analyse(Bounds bounds) {
  decode::DecodedFunctions decoded(binary_);
  const decode::FunctionCode* code = decoded.function_at(bounds.start);
  if (code == nullptr) return {};
  const auto function = memory_ && code->isa() != decode::Isa::x86_32
                            ? memory_->program().index.function_at(bounds.start)
                            : std::nullopt;
  std::optional<Interpreter> interpreter;
  if (function && memory_->program().index.has_types_beside(*function)) {
    if (code->size() > most_instructions) return {};
    follow_flow(*code, interpreter.emplace(binary_, *memory_, *function, *code));
  }

  Answers answers;
  answers.reserve(code->size());
  std::map<std::tuple<const Value*, u32, bool, const Value*>, const TypedAccess*> named;
  for (u32 index = 0; index < code->size(); ++index) {
    const decode::Instruction instruction =
        interpreter ? interpreter->instructions()[index] : code->instruction(index);
    Answer& answer =
        answers.emplace_back(Answer{code->offset_of(index), instruction.length, nullptr});
    if (!instruction.memory) continue;
    if (!interpreter) {
      answer.access =
          keep(access_by_offset(instruction, Convention::of(code->isa(), Language::c).sp));
      continue;
    }
    const Value* address = interpreter->address_at(index);
    const Access access{instruction.memory->width, instruction.memory->is_real};
    const Value* loaded = interpreter->loaded_at(index);
    const TypedAccess*& known = named[{address, access.width, access.is_real, loaded}];
    if (known == nullptr)
      known = keep(address != nullptr ? memory_->name(*address, access, loaded)
                                      : TypedAccess{.why_not = Untyped::compiler_data});
    answer.access = known;
  }
  return answers;
}

}  // namespace addrtop::types
