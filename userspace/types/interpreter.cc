#include "types/interpreter.h"

#include "types/pointers.h"

namespace addrtop::types {
namespace {

using decode::Instruction;
using decode::no_register;
using decode::Register;
using enum Value::Kind;

// Each instruction has this many origins: two for what it loads, and two for what it reads.
constexpr u32 origins_each = 4;
constexpr u32 first_read = 2;
// A callee may fill this much of the stack behind a pointer to no known variable.
constexpr u64 escaped_bytes = 32;

u32 origin_of(u32 index, u32 operand) { return (index + 1) * origins_each + operand; }

}  // namespace

Interpreter::Interpreter(Memory& memory, FunctionFacts& function)
    : memory_(memory),
      function_(function),
      code_(function.code()),
      convention_(Convention::of(code_.isa(), function.language())),
      instructions_(function.instructions()),
      addresses_(instructions_.size()),
      computed_at_(function.computed_pointers().empty() ? 0 : instructions_.size()) {
  const auto blocks = code_.blocks();
  for (const ComputedPointer& each : function.computed_pointers()) {
    computed_at_[each.first].push_back(&each);
    for (u32 block = code_.block_of(each.first) + 1;
         block < blocks.size() && blocks[block].first < each.end; ++block)
      computed_at_[blocks[block].first].push_back(&each);
  }
}

State Interpreter::blank_state(u32 index) {
  State state(pool_);
  if (index == 0)
    state.set(sp(), pool_.keep(Value::exactly(
                        frame, code_.isa() == decode::Isa::arm64 ? 0 : -pointer_size)));
  find_frame(state, index);
  for (const Claim& claim : function_.claims_on_entry(index))
    state.set(claim.holder, pool_.keep(claim.value));
  return state;
}

void Interpreter::find_frame(State& state, u32 index) {
  const auto base = function_.frame_base_at(index);
  if (!base) return;
  if (base->first != sp() && index == 0) state.set(sp(), pool_.unknown());
  state.set(base->first, pool_.keep(Value::exactly(frame, static_cast<u64>(base->second))));
}

void Interpreter::run(decode::FunctionCode::Block block, State& state) {
  block_ = block;
  const State before = state;
  for (int pass = 0; pass == 0 || (has_new_hindsight_ && pass < 3); ++pass) {
    if (pass != 0) state = before;
    has_new_hindsight_ = false;
    casts_.clear();
    for (index_ = block.first; index_ <= block.last; ++index_) {
      for (const auto& claim : function_.claims_at(index_)) apply(claim.value, claim.holder, state);
      if (!computed_at_.empty()) note_casts(state);
      execute(instructions_[index_], state);
    }
  }
}

void Interpreter::distrust(decode::FunctionCode::Block block) {
  for (u32 index = block.first; index <= block.last; ++index) {
    if (addresses_[index] != nullptr && !addresses_[index]->is(frame))
      addresses_[index] = pool_.keep({.kind = conflict});
  }
}

void Interpreter::apply(const Value& claim, Register holder, State& state) {
  const Value* found = &state[holder];
  if (found->is(frame) &&
      (claim.is_variable || !claim.is(pointer) || !on_stack(*found, state).is(frame)))
    return;
  const Value* better = pool_.refine(found, claim);
  if (better == found) return;
  state.set(holder, better);
  if (found->origin == 0 || !better->is(pointer)) return;
  state.replace(found, better);
  if (!found->is(number) || found->offsets == Offsets::any())
    note_in_hindsight(found->origin, claim);
}

void Interpreter::note_in_hindsight(u32 origin, const Value& claim) {
  const bool is_from_block = origin >= origin_of(block_.first, 0) && origin < origin_of(index_, 0);
  if (!is_from_block || origin % origins_each >= first_read) return;
  const auto [known, is_new] = hindsight_.try_emplace(origin, claim);
  if (!is_new) known->second = combined(known->second, claim);
  has_new_hindsight_ = true;
}

void Interpreter::note_casts(const State& state) {
  if (index_ == 0) on_entry_ = state;
  for (const ComputedPointer* each : computed_at_[index_]) {
    const Value source = memory_.resolved(each->source(state, on_entry_, pool_));
    if (is_recast(source, each->declared))
      casts_.push_back({each->end, source, each->declared.type->size});
  }
}

bool Interpreter::is_under_cast(const Value& address) {
  return std::ranges::any_of(casts_, [&](const Cast& cast) {
    return index_ < cast.end && may_reach(memory_.resolved(address), cast.source, cast.size);
  });
}

// DWARF often has no place for the `this` of a placement new. A constructor that fills an element
// of another type has then most likely made its object there.
bool Interpreter::is_placed_over(const Value& address, const decode::MemoryOperand& operand) {
  const Type* constructed = function_.constructed_at(index_);
  return constructed != nullptr && operand.stores && !operand.loads &&
         is_foreign_to(memory_.resolved(address), *constructed);
}

// A value gets an origin when it is first read, so that its copies and multiples can be told.
Value Interpreter::read(Register number, State& state, u32 operand) {
  if (number == no_register) return Value::exactly(Value::Kind::number, 0);
  if (number == decode::instruction_start)
    return Value::exactly(address, code_.start() + code_.offset_of(index_));
  Value value = state[number];
  if (value.origin == 0 && !value.is(frame) && (value.is(pointer) || !value.offsets.is_exact())) {
    value.origin = origin_of(index_, first_read + operand);
    state.set(number, pool_.keep(value));
  }
  return value;
}

Value Interpreter::evaluate(const decode::Sum& sum, State& state, const Value* loaded) {
  constexpr i64 page_size = 4096;
  Value total = Value::exactly(number, 0);
  for (u32 place = 0; place < sum.terms.size(); ++place) {
    const decode::Term& term = sum.terms.at(place);
    const bool is_loaded = place == 1 && loaded != nullptr;
    if (term.number == no_register && !is_loaded) continue;
    Value value = is_loaded ? *loaded : read(term.number, state, place);
    if (term.part == decode::Term::Part::page) {
      value.offsets.first &= -page_size;
    } else if (term.part != decode::Term::Part::whole) {
      value = narrowed(value);
    }
    total = term.factor == ~u64{0} ? difference_of(total, value)
                                   : sum_of(total, multiple_of(value, term.factor));
  }
  return total.shifted(sum.constant);
}

Value Interpreter::derive(const decode::Derivation& derivation, State& state, const Value& loaded) {
  using enum decode::Derivation::Kind;
  const auto& [first, second] = derivation.from.terms;
  const auto term = [&](u32 place) {
    if (place == 1 && derivation.with_loaded) return loaded;
    const decode::Term& part = derivation.from.terms.at(place);
    const Value value = read(part.number, state, place);
    return part.part == decode::Term::Part::whole || value.is(address) ? value : narrowed(value);
  };
  switch (derivation.kind) {
    case sum: {
      const Value total =
          evaluate(derivation.from, state, derivation.with_loaded ? &loaded : nullptr);
      return first.part == decode::Term::Part::whole ? total : narrowed(total);
    }
    case choice: return *pool_.join(pool_.keep(term(0)), pool_.keep(term(1)));
    case product: {
      const Value added =
          derivation.added != no_register ? state[derivation.added] : Value::exactly(number, 0);
      return sum_of(added, multiple_of(product_of(term(0), term(1)), second.factor));
    }
    case mask: return masked(term(0), derivation.from.constant);
    case truth: return {.offsets = {0, 1, true}};
  }
  return {};
}

void Interpreter::write(Register number, Value value, State& state) {
  if (number == no_register) return;
  // A stack that is aligned or grown at run time becomes a frame of its own, far from the first.
  constexpr u64 frames_apart = u64{1} << 32;
  if (number == sp() && !value.is_exact(frame))
    value = Value::exactly(frame, -frames_apart * (index_ + 1));
  state.set(number, pool_.keep(value));
}

void Interpreter::write_new(Register number, Value value, State& state, u32 operand) {
  if (value.origin == 0 && !value.is(frame) && !value.is_exact(Value::Kind::number)) {
    value.origin = origin_of(index_, operand);
    if (const auto known = hindsight_.find(value.origin); known != hindsight_.end())
      value = *pool_.refine(pool_.keep(value), known->second);
  }
  write(number, value, state);
}

Value Interpreter::address_of(const decode::MemoryOperand& operand, State& state) {
  if (operand.form != decode::MemoryOperand::Form::plain) return {};
  Value address = evaluate(operand.address, state);
  if (operand.segment == decode::MemoryOperand::Segment::none)
    return memory_.with_addresses(address);
  if (!address.is(number)) return sum_of(Value::exactly(thread, 0), address);
  address.kind = thread;
  return address.without_origin();
}

// Of several variables in one place the largest counts, and then one with a name. A register is
// stored a little before DWARF moves its variable to the slot.
Value Interpreter::on_stack(const Value& address, const State& state, bool is_store) {
  const OnStack* best = nullptr;
  u64 best_offset = 0;
  const auto merit = [this](const OnStack& place) {
    return std::tuple(-static_cast<i64>(std::max(place.first, index_)), place.size,
                      place.variable.owner != nullptr);
  };
  for (const auto& place : function_.on_stack()) {
    if (place.end <= index_ || place.first > (is_store ? block_.last + 1 : index_)) continue;
    if (place.base != no_register && !state[place.base].is_exact(frame)) continue;
    const i64 base = place.base != no_register ? state[place.base].offsets.first : 0;
    const u64 offset = static_cast<u64>(address.offsets.first) - static_cast<u64>(base) -
                       static_cast<u64>(place.offset);
    if (offset >= place.size || (best != nullptr && merit(place) <= merit(*best))) continue;
    best = &place;
    best_offset = offset;
  }
  if (best == nullptr) return address;
  Value variable = best->variable.shifted(best_offset);
  variable.offsets = address.offsets.from(variable.offsets.first);
  return variable;
}

// A slot that no variable has is still of the type of what the compiler keeps there.
Value Interpreter::spilled_pointer(const Value& address, const Instruction& instruction,
                                   const State& state) {
  const Register source = instruction.sources[0];
  const Value* held = instruction.memory->loads ? state.slot(address.offsets.first)
                      : source != no_register   ? &state[source]
                                                : nullptr;
  if (held == nullptr || instruction.memory->width % pointer_size != 0) return address;
  const Type* type = memory_.type_of(*held);
  return type != nullptr ? Value::variable(*type, 0, nullptr) : address;
}

Value Interpreter::load(const Value& address, u32 width, const State& state) {
  if (!address.is(frame) || width != pointer_size) return *pool_.load(address, width);
  const Value* stored = address.offsets.is_exact() ? state.slot(address.offsets.first) : nullptr;
  if (stored != nullptr && stored->is(frame)) return *stored;
  const Value* declared = pool_.load(on_stack(address, state), width);
  // A pointer that was set to null may have been filled through its address since.
  if (stored != nullptr && stored->is(number) && !stored->offsets.is_index && declared->is(pointer))
    return *declared;
  return stored != nullptr ? *pool_.refine(stored, *declared) : *declared;
}

void Interpreter::store(const Value& address, const Instruction& instruction, State& state) {
  const u32 width = instruction.memory->width;
  if (address.is_exact(frame)) state.forget(address.offsets.first, width);
  const u32 count = instruction.sources[1] != no_register ? 2 : 1;
  for (u32 place = 0; place < count && width == count * pointer_size; ++place) {
    const Register source = instruction.sources.at(place);
    if (source == no_register) continue;
    const Value target = address.shifted(place * pointer_size);
    const Value stored = read(source, state, place);
    if (target.is_exact(frame)) {
      state.store(target.offsets.first, pool_.keep(stored));
    } else if (stored.is(untyped) || stored.without_origin() == Value{}) {
      // A pointer takes the type of the member in which it is stored, as one from malloc does.
      const Value& declared = *pool_.load(target, pointer_size);
      if (declared.is(pointer) && !declared.is_loose) apply(declared, source, state);
    }
  }
}

void Interpreter::execute(const Instruction& instruction, State& state) {
  std::array<Value, 2> loaded{};
  if (const auto& operand = instruction.memory) {
    Value address = address_of(*operand, state);
    if (is_under_cast(address) || is_placed_over(address, *operand)) address = {.kind = conflict};
    // A word from a union that is followed was the union's pointer.
    if (const Register base = operand->address.terms[0].number;
        base < decode::instruction_start && state[base].is_loose &&
        !hindsight_.contains(state[base].origin))
      note_in_hindsight(state[base].origin, state[base]);
    const bool saves = instruction.flow == decode::Flow::ret ||
                       (instruction.step && instruction.step->pointer == sp());
    Value target = address.is(frame) ? on_stack(address, state, operand->stores) : address;
    if (target.is_exact(frame) && !saves) target = spilled_pointer(address, instruction, state);
    addresses_[index_] = saves ? nullptr : pool_.keep(target.without_origin());
    const u32 count = instruction.destinations[1] != no_register ? 2 : 1;
    for (u32 place = 0; place < count && operand->loads; ++place)
      loaded.at(place) =
          load(address.shifted(place * operand->width / count), operand->width / count, state);
    if (operand->stores) store(address, instruction, state);
  }
  if (instruction.flow == decode::Flow::call) return call(instruction, loaded[0], state);

  const Value result = instruction.result       ? evaluate(*instruction.result, state)
                       : instruction.derivation ? derive(*instruction.derivation, state, loaded[0])
                                                : Value{};
  if (const auto& step = instruction.step) {
    const Value moved = state[step->from].shifted(step->distance);
    write(step->pointer,
          step->added != no_register || instruction.repeats ? sum_of(moved, {}) : moved, state);
  }
  // An instruction that we know nothing of, such as a system call, changes few registers in truth.
  const decode::RegisterSet clobbered =
      instruction.clobbered == decode::all_registers ? decode::set_of(0) : instruction.clobbered;
  for (Register number = 0; number < decode::instruction_start; ++number) {
    if (decode::is_among(clobbered, number) && instruction.flow != decode::Flow::ret)
      write(number, {}, state);
  }
  if (instruction.derivation) write(instruction.derivation->to, result, state);
  if (instruction.result)
    return write(instruction.destinations[0], memory_.with_addresses(result), state);
  for (u32 place = 0; place < loaded.size(); ++place)
    write_new(instruction.destinations.at(place), loaded.at(place), state, place);
}

const Value* Interpreter::loaded_at(u32 index) const {
  const auto known = hindsight_.find(origin_of(index, 0));
  return known != hindsight_.end() && instructions_[index].flow == decode::Flow::next
             ? &known->second
             : nullptr;
}

void Interpreter::call(const Instruction& instruction, const Value& loaded, State& state) {
  // The operand of a direct call is the place of its return address.
  const bool is_through_memory = instruction.memory && instruction.memory->loads;
  if (!is_through_memory) addresses_[index_] = nullptr;
  const Value target = instruction.callee != no_register ? state[instruction.callee] : loaded;

  for (const Register argument : convention_.arguments) {
    if (!state[argument].is_exact(frame)) continue;
    const Value variable = on_stack(state[argument], state);
    const i64 offset = state[argument].offsets.first;
    // An object with less alignment than a pointer holds none.
    const u64 unknown_size = static_cast<u64>(offset) % pointer_size == 0 ? escaped_bytes : 1;
    state.forget(offset, variable.is(pointer) ? variable.type->size : unknown_size);
  }
  const std::vector<Value> results = function_.results_of(index_, target, state);
  for (u32 place = 0; place < results.size(); ++place) {
    if (place < first_read) {
      write_new(convention_.results[place], results[place], state, place);
    } else {
      write(convention_.results[place], results[place], state);
    }
  }
}

}  // namespace addrtop::types
