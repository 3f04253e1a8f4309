#include "types/value.h"

#include <numeric>

#include "bpf/table.h"

namespace addrtop::types {
namespace {

using enum Value::Kind;

// A larger stride comes from a hash function, and not from the size of an element.
constexpr u64 largest_stride = u64{1} << 31;

i64 wrapped(u64 number) { return static_cast<i64>(number); }
u64 bits_of(i64 number) { return static_cast<u64>(number); }
u64 magnitude_of(u64 bits) { return wrapped(bits) < 0 ? -bits : bits; }

Offsets bounded(Offsets offsets) {
  return offsets.step() > largest_stride ? Offsets::any() : offsets;
}

// The sign tells which way an index leads, as Rust's hash table has its elements below its start.
i64 common_stride(Offsets first, Offsets second, u64 gap = 0) {
  const u64 step = std::gcd(std::gcd(first.step(), second.step()), gap);
  return wrapped(first.stride < 0 || second.stride < 0 ? -step : step);
}

Offsets added(Offsets first, Offsets second) {
  const Offsets moved = first.shifted(bits_of(second.first));
  if (first.is_exact()) return second.from(moved.first);
  return second.is_exact()
             ? moved
             : Offsets{moved.first, common_stride(first, second), false,
                       first.is_index || second.is_index, first.is_lowered || second.is_lowered};
}

// What is taken from an index is the program's doing, as in `a[i - 1]`. But gcc folds the offset of
// a member into its index, so of `b[c - '0']` only a constant remains that tells neither.
Offsets without_subtraction(Offsets index) {
  if (index.step() != 1 || index.first >= 0 || index.is_pair) return index;
  index.is_lowered = index.is_lowered || index.first < -Offsets::near_steps;
  return index.from(0);
}

Value as_number(Offsets offsets, u32 origin = 0) {
  if (bounded(offsets) != offsets) return {};
  return offsets.is_exact() ? Value::exactly(number, bits_of(offsets.first))
                            : Value{.origin = origin, .offsets = offsets};
}

Value sum_of_numbers(const Value& first, const Value& second) {
  if (first.origin == 0 || first.origin != second.origin) {
    const u32 origin = first.offsets.is_exact()    ? second.origin
                       : second.offsets.is_exact() ? first.origin
                                                   : 0;
    return as_number(added(first.offsets, second.offsets), origin);
  }
  Offsets offsets = first.offsets.shifted(bits_of(second.offsets.first));
  offsets.stride += second.offsets.stride;
  return as_number(offsets, first.origin);
}

// Of the two parts of a sum, the one with the higher rank says where it leads.
int rank_of(const Value& value) {
  switch (value.kind) {
    case number: return 0;
    case address: return 1;
    case pointer: return value.is_loose ? 2 : 3;
    case frame:
    case thread: return 4;
    case untyped:
    case conflict: return 5;
    case distance: return 6;
  }
  return 0;
}

}  // namespace

Offsets united(Offsets first, Offsets second) {
  if (first == second) return first;
  const u64 gap = bits_of(second.first) - bits_of(first.first);
  if (first.is_exact() && second.is_exact()) return bounded({first.first, wrapped(gap), true});
  const auto has = [](Offsets pair, Offsets one) {
    return pair.is_pair && one.is_exact() &&
           (one.first == pair.first || one.first == pair.shifted(bits_of(pair.stride)).first);
  };
  if (has(first, second)) return first;
  if (has(second, first)) return second;
  return bounded({first.first, common_stride(first, second, magnitude_of(gap)), false,
                  first.is_index || second.is_index, first.is_lowered || second.is_lowered});
}

Value Value::shifted(u64 distance) const {
  Value moved = *this;
  if (!is(untyped) && !is(conflict)) moved.offsets = offsets.shifted(distance);
  if (!is(number) && distance != 0) moved.origin = 0;
  return moved;
}

Value Value::without_origin() const {
  Value plain = *this;
  plain.origin = 0;
  return plain;
}

Value Value::settled() const {
  if (!is(pointer) || is_variable || offsets.is_exact() || !type->is(Type::Kind::record) ||
      type->size == 0 || type->is_open() || offsets.step() % type->size != 0)
    return *this;
  // One step is no proof, since `container_of` on one of two ways may go back by just that much.
  if (extent != Extent::array && offsets.is_pair) return *this;
  Value element = *this;
  element.extent = Extent::array;
  element.offsets = {offsets.first};
  return element;
}

std::size_t Value::Hash::operator()(const Value& value) const {
  const auto address_of = [](const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
  };
  return at_mix(
      at_mix(address_of(value.type) ^ value.origin, bits_of(value.offsets.first)),
      address_of(value.owner) ^ bits_of(value.offsets.stride) << 8 ^ static_cast<u64>(value.kind));
}

Value sum_of(const Value& first, const Value& second) {
  if (rank_of(second) > rank_of(first)) return sum_of(second, first);
  if (second.is_exact(number)) return first.shifted(bits_of(second.offsets.first));
  if (first.is(number)) return sum_of_numbers(first, second);
  Value sum = first.without_origin();
  if (first.is(untyped) || first.is(conflict)) return sum;
  if (first.is(distance) && second.is(pointer)) {
    sum.kind = pointer;
    // The distance to a virtual base holds from the class that has it, wherever that lies.
    if (first.extent != Extent::single) sum.offsets = added(first.offsets, second.offsets);
    return sum.settled();
  }
  // The kernel adds the base of a CPU's own data to a variable's address, or to a pointer.
  if (first.is(thread) && second.is(address)) {
    sum.offsets = added(first.offsets, second.offsets);
    return sum;
  }
  if (first.is_exact(thread) && second.is(pointer))
    return second.without_origin().shifted(bits_of(first.offsets.first));
  if (!second.is(number)) {
    if (!second.is_loose || rank_of(first) == rank_of(second)) return {};
    sum.offsets = added(first.offsets, Offsets::any());
    return sum;
  }
  sum.offsets = added(first.offsets, without_subtraction(second.offsets));
  return sum.settled();
}

// A loop over two arrays may move one pointer, and add the distance between them for the other.
Value difference_of(const Value& first, const Value& second) {
  if (second.is(number)) return sum_of(first, multiple_of(second, ~u64{0}));
  if (!second.is(pointer)) return {};
  if (!first.is(pointer)) return {.kind = first.is_exact(number) ? number : untyped};
  const Offsets back{wrapped(-bits_of(second.offsets.first)), second.offsets.stride};
  Value gap = first.without_origin();
  gap.kind = distance;
  gap.offsets = added(first.offsets, back);
  if (!is_same(*first.type, *second.type) || first.owner != second.owner) {
    if (gap.extent == Extent::single) gap.extent = Extent::unknown;
    return gap;
  }
  return as_number(added(gap.offsets, {0, wrapped(std::max<u64>(first.type->size, 1))}));
}

Value multiple_of(const Value& value, u64 factor) {
  if (factor == 1) return value;
  Offsets offsets = value.is(number) ? value.offsets : Offsets::any();
  if (offsets.stride > 0) offsets = without_subtraction(offsets);
  if (!offsets.is_exact() && magnitude_of(factor) > largest_stride) return {};
  offsets.first = wrapped(bits_of(offsets.first) * factor);
  offsets.stride = wrapped(bits_of(offsets.stride) * factor);
  return as_number(offsets, value.is(number) ? value.origin : 0);
}

Value product_of(const Value& first, const Value& second) {
  if (first.is_exact(number)) return multiple_of(second, bits_of(first.offsets.first));
  return second.is_exact(number) ? multiple_of(first, bits_of(second.offsets.first)) : Value{};
}

Value masked(const Value& value, u64 mask) {
  // Programs keep flags in the bits that a pointer's alignment leaves free.
  constexpr u64 flag_bits = 7;
  if ((value.is(pointer) || value.is(untyped)) && ~mask <= flag_bits) return value.without_origin();
  if (value.is_exact(number)) return Value::exactly(number, bits_of(value.offsets.first) & mask);
  const u64 lowest = mask & -mask;
  return as_number({0, wrapped(lowest), mask == lowest && mask != 0, mask != lowest});
}

Value narrowed(const Value& value) {
  if (!value.is(number)) return {};
  // The constants of a hash function are no offsets.
  constexpr u64 largest_offset = 1 << 16;
  return !value.offsets.is_exact() && magnitude_of(bits_of(value.offsets.first)) > largest_offset
             ? Value{}
             : value;
}

}  // namespace addrtop::types
