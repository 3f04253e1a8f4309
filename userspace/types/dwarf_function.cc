#include "types/dwarf_function.h"

#include "types/calls.h"

namespace addrtop::types {

DwarfFunction::DwarfFunction(Binary& binary, DwarfMemory& memory, Dwarf_Die entry,
                             const decode::FunctionCode& code)
    : FunctionFacts(code, dwarf::language_of(entry)),
      binary_(binary),
      memory_(memory),
      variables_(memory, entry, code, instructions(), stack_pointer_of(code.isa())),
      own_object_(object_of_virtual_method(memory, entry)) {}

std::vector<Claim> DwarfFunction::claims_on_entry(u32 index) {
  const Convention& convention = Convention::of(code().isa(), language());
  std::vector<Claim> claims;
  if (index == 0 && own_object_.is(Value::Kind::pointer))
    claims.push_back({index, convention.arguments[0], own_object_});
  if (convention.goroutine == decode::no_register) return claims;
  if (const auto goroutine = memory_.program().index.definition_of("runtime.g"))
    claims.push_back(
        {index, convention.goroutine,
         Value::pointer_to(memory_.program().reader.read(*goroutine), 0, Extent::single)});
  return claims;
}

std::optional<FunctionFacts::FrameBase> DwarfFunction::frame_base_at(u32 index) {
  const Binary::UnwindRow row = binary_.unwind_row_at(address_of(index));
  Dwarf_Op* steps = nullptr;
  std::size_t count = 0;
  if (!row || dwarf_frame_cfa(row.get(), &steps, &count) != 0 || count != 1 ||
      steps->atom != DW_OP_bregx || steps->number >= decode::instruction_start)
    return {};
  return FrameBase{static_cast<decode::Register>(steps->number), static_cast<i64>(-steps->number2)};
}

std::optional<Dwarf_Die> DwarfFunction::known_callee(u32 index) {
  const decode::Instruction& instruction = instructions()[index];
  const u64 address = address_of(index);
  if (const auto callee = variables_.callee_before(address + instruction.length)) return callee;
  if (instruction.target != 0)
    return memory_.program().index.function_at(address + static_cast<u64>(instruction.target));
  if (!instruction.memory ||
      instruction.memory->address.terms[0].number != decode::instruction_start)
    return {};
  const Value target = memory_.load(
      Value::exactly(Value::Kind::address, address + instruction.memory->address.constant),
      pointer_size);
  return target.is_exact(Value::Kind::address)
             ? memory_.program().index.function_at(static_cast<u64>(target.offsets.first))
             : std::nullopt;
}

std::optional<bool> DwarfFunction::returns(u32 call) {
  const auto callee = known_callee(call);
  return callee ? std::optional(!never_returns(*callee)) : std::nullopt;
}

std::vector<Value> DwarfFunction::results_of(u32 call, const Value& target, const State& before) {
  std::optional<Dwarf_Die> entry = known_callee(call);
  if (!entry && target.is_exact(Value::Kind::address))
    entry = memory_.program().index.function_at(static_cast<u64>(target.offsets.first));
  const Type* callee = entry                             ? &memory_.program().reader.read(*entry)
                       : target.is(Value::Kind::pointer) ? target.type
                                                         : nullptr;
  if (callee != nullptr && !callee->is(Type::Kind::function)) callee = nullptr;
  return types::results_of(memory_, Convention::of(code().isa(), language()), callee, before);
}

}  // namespace addrtop::types
