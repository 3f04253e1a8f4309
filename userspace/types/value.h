#pragma once

#include <string>

#include "types/type.h"

namespace addrtop::types {

// The numbers `first + k * stride`, for any k. An index or a loop makes a stride.
struct Offsets {
  i64 first = 0;
  i64 stride = 0;
  bool is_pair = false;   // k is 0 or 1
  bool is_index = false;  // k is computed, so the true stride may be a multiple of this one
  // A large constant was taken from the index, and may have had the offset of a member in it.
  bool is_lowered = false;

  // `a[i - 1]` and `a[i + 2]` are so common that an index this near to an array's start is for it.
  static constexpr i64 near_steps = 2;

  static constexpr Offsets any() { return {0, 1, false, true}; }

  [[nodiscard]] bool is_exact() const { return stride == 0; }
  [[nodiscard]] u64 step() const {
    return stride < 0 ? -static_cast<u64>(stride) : static_cast<u64>(stride);
  }
  [[nodiscard]] Offsets shifted(u64 distance) const {
    return from(static_cast<i64>(static_cast<u64>(first) + distance));
  }
  // The same steps from another start.
  [[nodiscard]] Offsets from(i64 start) const {
    return {start, stride, is_pair, is_index, is_lowered};
  }
  bool operator==(const Offsets&) const = default;
};

// All that either may be.
Offsets united(Offsets first, Offsets second);

// What is known of the contents of a register or a stack slot.
struct Value {
  enum class Kind : u8 {
    number,   // or anything, if the offsets are any
    untyped,  // a pointer that is declared to lead to nothing in particular
    conflict,
    frame,     // offsets from the canonical frame address
    address,   // the file's own
    thread,    // offsets from the thread pointer, or in the kernel from the base of a CPU's data
    pointer,   // offsets from the start of `type`
    distance,  // added to another pointer, it gives a pointer to `type`
  };

  Kind kind = Kind::number;
  Extent extent = Extent::unknown;
  bool is_loose = false;     // the type is known on only some of the ways here
  bool is_variable = false;  // it leads into the variable `owner` itself
  u32 origin = 0;            // values with the same one, unless it is 0, come from one number
  Offsets offsets = Offsets::any();
  const Type* type = nullptr;
  const std::string* owner = nullptr;  // the member or variable that held it; empty for several

  static Value exactly(Kind kind, u64 number) {
    return {.kind = kind, .offsets = {static_cast<i64>(number)}};
  }
  static Value pointer_to(const Type& type, u64 offset, Extent extent,
                          const std::string* owner = nullptr) {
    return {.kind = Kind::pointer,
            .extent = extent,
            .offsets = {static_cast<i64>(offset)},
            .type = &type,
            .owner = owner};
  }
  static Value variable(const Type& type, u64 offset, const std::string* name) {
    Value value = pointer_to(type, offset, Extent::single, name);
    value.is_variable = true;
    return value;
  }

  [[nodiscard]] bool is(Kind wanted) const { return kind == wanted; }
  [[nodiscard]] bool is_exact(Kind wanted) const { return is(wanted) && offsets.is_exact(); }
  [[nodiscard]] Value shifted(u64 distance) const;
  [[nodiscard]] Value without_origin() const;
  // A pointer that moves by whole structs leads into an array, and its stride is then of no use.
  [[nodiscard]] Value settled() const;
  bool operator==(const Value&) const = default;

  struct Hash {
    std::size_t operator()(const Value& value) const;
  };
};

// Arithmetic, which wraps around at 64 bits.
Value sum_of(const Value& first, const Value& second);
Value difference_of(const Value& first, const Value& second);
Value multiple_of(const Value& value, u64 factor);
Value product_of(const Value& first, const Value& second);
Value masked(const Value& value, u64 mask);
// The low 32 bits, which are no pointer.
Value narrowed(const Value& value);

}  // namespace addrtop::types
