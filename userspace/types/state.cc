#include "types/state.h"

#include "bpf/table.h"
#include "types/pointers.h"

namespace addrtop::types {
namespace {

using enum Value::Kind;

// With a state for each block, this bounds the memory that a large function takes.
constexpr std::size_t most_slots = 96;

}  // namespace

std::size_t ValuePool::PairHash::operator()(const Pair& pair) const {
  return at_mix(reinterpret_cast<std::uintptr_t>(pair.first),
                reinterpret_cast<std::uintptr_t>(pair.second));
}

const Value* ValuePool::join(const Value* first, const Value* second) {
  if (first == second) return first;
  const auto [known, is_new] = joins_.try_emplace({first, second});
  if (!is_new) return known->second;
  // Two addresses are alike by the types of their variables, and not by their distance.
  const bool is_mixed = first->without_origin() != second->without_origin() &&
                        !first->is_exact(number) && !second->is_exact(number);
  const bool are_addresses = first->is(address) && second->is(address);
  Value both = joined(*first, *second);
  if (is_mixed &&
      (!are_addresses || memory_.resolved(*first).owner != memory_.resolved(*second).owner))
    both = joined(memory_.resolved(*first), memory_.resolved(*second));
  return known->second = keep(both);
}

const Value* ValuePool::refine(const Value* found, const Value& claim) {
  const auto [known, is_new] = refinements_.try_emplace({found, keep(claim)});
  if (!is_new) return known->second;
  const Value typed = memory_.resolved(*found);
  Value result = refined(typed, claim);
  // An address may still lead to the variables beside its own.
  if (!found->is(pointer) && typed.is(pointer) && result.type == typed.type)
    return known->second = found;
  result.origin = found->origin;
  return known->second = keep(result);
}

const Value* ValuePool::load(const Value& address, u32 width) {
  if (width != pointer_size || address.is(number)) return unknown_;
  const auto [known, is_new] = loads_.try_emplace(keep(address.without_origin()));
  if (is_new) known->second = keep(memory_.load(address, width));
  return known->second;
}

const Value* State::slot(i64 offset) const {
  const auto found = std::ranges::lower_bound(slots_, offset, {}, &Slot::first);
  return found != slots_.end() && found->first == offset ? found->second : nullptr;
}

void State::store(i64 offset, const Value* value) {
  forget(offset, pointer_size);
  if (slots_.size() < most_slots)
    slots_.insert(std::ranges::lower_bound(slots_, offset, {}, &Slot::first), {offset, value});
}

void State::forget(i64 offset, u64 size) {
  std::erase_if(slots_, [=](const Slot& slot) {
    return static_cast<u64>(slot.first) + (pointer_size - 1) - static_cast<u64>(offset) <
           size + (pointer_size - 1);
  });
}

void State::replace(const Value* old_value, const Value* new_value) {
  std::ranges::replace(registers_, old_value, new_value);
  for (Slot& slot : slots_) {
    if (slot.second == old_value) slot.second = new_value;
  }
}

void State::join(const State& other, Trust trust, ValuePool& pool) {
  const auto meet = [&](const Value* own, const Value* others) {
    const bool is_other_type =
        own->is(pointer) && (!others->is(pointer) || !is_same(*own->type, *others->type));
    if (trust == Trust::doubtful && (is_other_type || own->is(frame) || others->is(conflict)))
      return own;
    const Value* both = pool.join(own, others);
    return trust == Trust::strict && both->is_loose && (!own->is(pointer) || !others->is(pointer))
               ? pool.unknown()
               : both;
  };
  for (std::size_t number = 0; number < registers_.size(); ++number)
    registers_.at(number) = meet(registers_.at(number), other.registers_.at(number));

  std::vector<Slot> slots;
  auto own = slots_.begin();
  auto others = other.slots_.begin();
  while (own != slots_.end() || others != other.slots_.end()) {
    const bool has_own =
        own != slots_.end() && (others == other.slots_.end() || own->first <= others->first);
    const bool has_others =
        !has_own || (others != other.slots_.end() && others->first == own->first);
    const i64 offset = has_own ? own->first : others->first;
    const Value* first = has_own ? (own++)->second : pool.unknown();
    const Value* both = meet(first, has_others ? (others++)->second : pool.unknown());
    if (both != pool.unknown() && slots.size() < most_slots) slots.emplace_back(offset, both);
  }
  slots_ = std::move(slots);
}

}  // namespace addrtop::types
