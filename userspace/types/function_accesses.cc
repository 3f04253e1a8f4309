#include "types/function_accesses.h"

#include "types/flow.h"

namespace addrtop::types {

FunctionAccesses::FunctionAccesses(const decode::FunctionCode& code) : answers_(code.size()) {
  for (u32 index = 0; index < code.size(); ++index) {
    const u32 offset = code.offset_of(index);
    const u32 length = index + 1 < code.size() ? code.offset_of(index + 1) - offset
                                               : code.instruction(index).length;
    answers_[index] = {offset, static_cast<u8>(length), nullptr};
  }
}

FunctionAccesses::FunctionAccesses(Memory& memory, FunctionFacts& function,
                                   std::set<TypedAccess>& kept)
    : FunctionAccesses(function.code()) {
  Interpreter interpreter(memory, function);
  follow_flow(function.code(), interpreter);

  const auto keep = [&kept](TypedAccess access) { return &*kept.insert(std::move(access)).first; };
  const TypedAccess* no_access = keep({.why_not = Untyped::no_access});
  std::map<std::tuple<const Value*, u32, bool, const Value*>, const TypedAccess*> named;
  for (u32 index = 0; index < answers_.size(); ++index) {
    const auto& operand = function.instructions()[index].memory;
    answers_[index].access = no_access;
    if (!operand) continue;
    const Value* address = interpreter.address_at(index);
    const Access access{operand->width, operand->is_real};
    const Value* loaded = interpreter.loaded_at(index);
    const TypedAccess*& known = named[{address, access.width, access.is_real, loaded}];
    if (known == nullptr)
      known = keep(address != nullptr ? memory.name(*address, access, loaded)
                                      : TypedAccess{.why_not = Untyped::compiler_data});
    answers_[index].access = known;
    // A test for nil waits for the object, whichever member the program wants of it.
    if (operand->may_test_nil && address != nullptr && !known->type.empty() &&
        address->is(Value::Kind::pointer) && address->type->language == Language::go &&
        address->type->is(Type::Kind::record))
      answers_[index].access = keep({known->type, known->type, {}, {known->place.record}});
  }
}

const FunctionAccesses::Answer* FunctionAccesses::find(u64 offset, bool is_last) const {
  const auto after = std::ranges::upper_bound(answers_, offset, {}, &Answer::offset);
  if (after == answers_.begin()) return nullptr;
  const Answer& answer = *std::prev(after);
  return offset == answer.offset + (is_last ? answer.length - 1U : 0) ? &answer : nullptr;
}

}  // namespace addrtop::types
