#include "types/pointers.h"

#include <numeric>

#include "types/containers.h"

namespace addrtop::types {
namespace {

using enum Value::Kind;

const std::string several_owners;

bool is_within(const Type& type, i64 offset) {
  return offset >= 0 && (static_cast<u64>(offset) < type.size || type.is_open());
}

u64 wrapped_into(const Type& type, i64 offset) {
  const auto size = static_cast<i64>(type.size);
  return static_cast<u64>((offset % size + size) % size);
}

// Beyond a struct there may be the rest of a larger one, unless it is known to be in an array.
bool may_wrap(const Value& value) {
  const Type& type = *value.type;
  if (value.is_variable || type.size == 0 || type.is_open()) return false;
  return value.extent == Extent::array ||
         (!type.is(Type::Kind::record) && (value.extent == Extent::unknown ||
                                           (!value.offsets.is_exact() && !value.offsets.is_pair)));
}

// The offset within one object; nothing outside it.
std::optional<u64> offset_within(const Value& value, i64 offset) {
  if (is_within(*value.type, offset)) return static_cast<u64>(offset);
  return may_wrap(value) ? std::optional(wrapped_into(*value.type, offset)) : std::nullopt;
}

std::vector<Path> paths_at(const Value& value, i64 offset, Access access) {
  const auto within = offset_within(value, offset);
  return within ? paths_to(*value.type, *within, access) : std::vector<Path>();
}

// An index leads through an array whose elements fit its stride.
class IndexedAccess {
 public:
  IndexedAccess(const Value& value, Access access, bool is_stride_known)
      : value_(value),
        access_(access),
        step_(value.offsets.step()),
        is_stride_known_(is_stride_known) {}

  // In `b[i - 1]`, the displacement alone lies one step before the array, and perhaps in another.
  // In `b[c - '0']` it lies anywhere before it, so each later array may be the one.
  [[nodiscard]] std::vector<Path> paths() const {
    std::vector<Path> found = paths_after(0);
    if (!value_.offsets.is_lowered) {
      if (found.empty()) found = paths_after(step_);
      if (found.empty()) return paths_after(-step_);
      if (!value_.offsets.is_index || value_.offsets.stride < 0 || is_near_start(found[0]))
        return found;
      std::vector<Path> next = paths_after(step_);
      if (!next.empty() && array_in(next[0])->member != array_in(found[0])->member) return next;
    }
    for (const u64 distance : distances_to_later_arrays()) {
      const std::vector<Path> later = paths_after(round_up(distance, step_));
      found.insert(found.end(), later.begin(), later.end());
    }
    return found;
  }

  [[nodiscard]] bool is_near_start(const Path& path) const {
    const auto array = array_in(path);
    return array == path.end() || array->offset == 0 || array->offset >= array->type->size ||
           (array->offset <= Offsets::near_steps * step_ &&
            array->offset + step_ < array->type->size);
  }

 private:
  [[nodiscard]] std::vector<u64> distances_to_later_arrays() const {
    const auto offset = offset_within(value_, value_.offsets.first);
    return offset ? arrays_after(*value_.type, *offset) : std::vector<u64>();
  }

  [[nodiscard]] Path::const_iterator array_in(const Path& path) const {
    return std::ranges::adjacent_find(path, [this](const Step& array, const Step& element) {
      if (element.member != nullptr) return false;
      const u64 size = element.type->size;
      const bool has_room = array.type->size > step_ || array.type->size <= size;
      return has_room && (is_stride_known_ ? step_ % size : size % step_) == 0;
    });
  }

  [[nodiscard]] std::vector<Path> paths_after(u64 distance) const {
    std::vector<Path> paths = paths_at(value_, value_.offsets.shifted(distance).first, access_);
    std::erase_if(paths, [&](const Path& path) {
      const bool fits = access_.width == 0 || access_.width == path.back().type->size;
      return (distance != 0 && !fits) || array_in(path) == path.end();
    });
    return paths;
  }

  const Value& value_;
  Access access_;
  u64 step_;
  bool is_stride_known_;
};

// How much a pointer's type says of the memory. Programs cast the lower ones to the higher.
enum class Weight : u8 { nothing, library, scalar, record };

Weight weight_of(const Value& value) {
  const Type& type = *value.type;
  if (type.is(Type::Kind::opaque) || (type.is_byte() && value.extent != Extent::array) ||
      (type.is(Type::Kind::record) && type.members.empty()))
    return Weight::nothing;
  if (type.is_library) return Weight::library;
  return type.is(Type::Kind::record) || type.is(Type::Kind::vtable) ? Weight::record
                                                                    : Weight::scalar;
}

bool leads_nowhere(const Value& value) {
  return weight_of(value) == Weight::nothing ||
         (!value.type->is(Type::Kind::vtable) && paths_of(value, {}).empty());
}

template <typename Test>
bool passes(const Value& value, const Test& test) {
  return std::ranges::any_of(paths_of(value, {}), [&test](const Path& path) {
    return std::ranges::any_of(path, [&test](const Step& step) { return test(*step.type); });
  });
}

// clang may only declare a container, whose head is then somewhere in it.
bool may_be_head(const Type& type) {
  return is_erased(type) || (type.is_library && type.is(Type::Kind::opaque));
}

// Whether the object that `inner` leads to is a part of the one that `outer` leads to.
bool encloses(const Value& outer, const Value& inner) {
  Value start = outer.shifted(-static_cast<u64>(inner.offsets.first));
  if (outer.type->below != nullptr) return true;
  if (start.offsets.is_pair) start.offsets = {start.offsets.first};
  const auto is_inner = [&inner](const Step& step) {
    return step.offset == 0 && is_same(*step.type, *inner.type);
  };
  const auto within = offset_within(start, start.offsets.first);
  if (within && embeds(*outer.type, *within, *inner.type)) return true;
  return !start.offsets.is_exact() &&
         std::ranges::any_of(paths_of(start, {}),
                             [&](const Path& path) { return std::ranges::any_of(path, is_inner); });
}

const std::string* common_owner(const Value& first, const Value& second) {
  if (first.owner == nullptr || first.owner == second.owner) return second.owner;
  return second.owner == nullptr ? first.owner : &several_owners;
}

// The outermost type of which both pointers lead to the same byte.
std::optional<Value> common_part(const Value& first, const Value& second) {
  const std::vector<Path> others = paths_of(second, {});
  for (const Path& path : paths_of(first, {})) {
    for (const Step& step : path) {
      for (const Path& other_path : others) {
        const auto other = std::ranges::find_if(other_path, [&step](const Step& candidate) {
          return candidate.offset == step.offset && is_same(*candidate.type, *step.type);
        });
        if (other == other_path.end()) continue;
        const auto is_element = [](const Value& value, const Path& whole, const Step& part) {
          return &part == whole.data() ? value.extent != Extent::single : part.member == nullptr;
        };
        const bool are_elements =
            is_element(first, path, step) && is_element(second, other_path, *other);
        return Value::pointer_to(*step.type, step.offset,
                                 are_elements ? Extent::unknown : Extent::single, &several_owners);
      }
    }
  }
  return {};
}

Value loosened(Value value) {
  value.is_loose = true;
  value.origin = 0;
  return value;
}

Value join_of_pointers(const Value& first, const Value& second) {
  if (is_same(*first.type, *second.type)) {
    Value both = first.without_origin();
    both.offsets = united(first.offsets, second.offsets);
    both.extent = std::max(first.extent, second.extent);
    both.owner = common_owner(first, second);
    both.is_loose = first.is_loose || second.is_loose;
    both.is_variable = first.is_variable && second.is_variable;
    return both.settled();
  }
  // A container's own head, or its room for a few elements, stands in for what is on the heap.
  const auto is_head = [](const Value& value, const Type& node) {
    return node.is_node && !value.type->is_node && passes(value, [&node](const Type& type) {
             return node.size == 0 ? type.is_library : may_be_head(type);
           });
  };
  const auto is_room = [](const Value& value) {
    return passes(value, [](const Type& type) { return type.is_library; }) &&
           passes(value, [](const Type& type) {
             return type.is(Type::Kind::array) && type.element->is_byte();
           });
  };
  if (is_head(second, *first.type)) return first.without_origin();
  if (is_head(first, *second.type)) return second.without_origin();
  if (auto common = common_part(first, second)) {
    common->is_loose = first.is_loose || second.is_loose;
    return *common;
  }
  const auto doubt_of = [&](const Value& value) {
    return leads_nowhere(value) ? 2 : is_room(value) ? 1 : 0;
  };
  if (doubt_of(first) == doubt_of(second)) return {.kind = conflict};
  return loosened(doubt_of(first) < doubt_of(second) ? first : second);
}

Value join_of_numbers(const Value& first, const Value& second) {
  Offsets offsets = united(first.offsets, second.offsets);
  // An index that may be a large constant on one way must not seem to start there.
  if (!offsets.is_pair && offsets.stride != first.offsets.stride && second.offsets.step() != 0 &&
      second.offsets.first == 0)
    offsets.first = 0;
  return {.offsets = offsets};
}

// The claim names an array unless a member does, which lasts longer.
Value confirmed(Value found, const Value& claim) {
  found.is_loose = false;
  if (is_same(*found.type, *claim.type) && claim.extent == Extent::array)
    found.extent = Extent::array;
  if ((found.owner == nullptr || found.owner->empty()) && claim.owner != nullptr &&
      !found.is_variable && !claim.is_variable && found.type->size == claim.type->size) {
    found.owner = claim.owner;
  }
  return found;
}

// Nothing if neither type is a part of the other.
std::optional<Value> reconciled(const Value& found, const Value& claim) {
  // An index cannot tell a later struct from a place in the flexible array, but a variable can.
  if (found.type->is_open() && !found.offsets.is_exact() && is_same(*found.type, *claim.type))
    return claim;
  if (encloses(found, claim)) return confirmed(found, claim);
  if (is_same(*found.type, *claim.type)) {
    // The variable has moved on by whole elements, so it walks an array.
    Value walker = confirmed(found, claim);
    walker.offsets = united(claim.offsets, found.offsets);
    return may_wrap(walker.settled()) ? walker.settled() : claim;
  }
  // A container's head is no node, but its code treats it as one.
  const Value at_claim = found.shifted(-static_cast<u64>(claim.offsets.first));
  if (claim.type->is_node && !is_erased(*found.type) && passes(at_claim, may_be_head)) return found;
  if (!encloses(claim, found)) {
    // One object may lie just before another, as a header does.
    const bool are_apart = !leads_nowhere(found) && leads_nowhere(claim) && leads_nowhere(at_claim);
    return are_apart ? std::optional(found) : std::nullopt;
  }
  const bool is_wrapper = claim.type->is_library && claim.type->size == found.type->size;
  return is_wrapper ? confirmed(found, claim) : claim;
}

}  // namespace

std::vector<Path> paths_of(const Value& pointer, Access access) {
  const Offsets offsets = pointer.offsets;
  if (const Type* below = pointer.type->below;
      below != nullptr && (offsets.first < 0 || offsets.stride < 0)) {
    Value element = pointer;
    element.type = below;
    element.extent = Extent::array;
    return paths_of(element, access);
  }
  if (offsets.is_exact() || (may_wrap(pointer) && offsets.step() % pointer.type->size == 0))
    return paths_at(pointer, offsets.first, access);
  if (offsets.is_pair) {
    std::vector<Path> paths = paths_at(pointer, offsets.first, access);
    const std::vector<Path> others =
        paths_at(pointer, offsets.shifted(static_cast<u64>(offsets.stride)).first, access);
    if (paths.empty() || others.empty()) return {};
    paths.insert(paths.end(), others.begin(), others.end());
    return paths;
  }
  std::vector<Path> paths = IndexedAccess(pointer, access, true).paths();
  if (paths.empty() && offsets.is_index) paths = IndexedAccess(pointer, access, false).paths();
  if (!paths.empty() || !offsets.is_index || !may_wrap(pointer)) return paths;
  // An offset that is known only at run time leads into some element, but to any of its members.
  if (pointer.type->has_parts()) return {Path{{nullptr, pointer.type, 0}}};
  return paths_at(pointer, offsets.first, access);
}

bool may_index_later_variable(const Value& variable) {
  // This covers an index that is a character.
  constexpr u64 most_subtracted = 128;
  const Offsets offsets = variable.offsets;
  if (!offsets.is_index || offsets.stride <= 0 ||
      variable.type->size - static_cast<u64>(offsets.first) > most_subtracted * offsets.step())
    return false;
  const IndexedAccess access(variable, {}, true);
  return std::ranges::any_of(paths_to(*variable.type, static_cast<u64>(offsets.first), {}),
                             [&access](const Path& path) { return !access.is_near_start(path); });
}

Value joined(const Value& first, const Value& second) {
  if (first.without_origin() == second.without_origin())
    return first == second ? first : first.without_origin();
  if (first.is(conflict) || second.is(conflict)) return {.kind = conflict};
  if (first.is(pointer) && second.is(pointer)) return join_of_pointers(first, second);
  if (first.is(number) && second.is(number)) return join_of_numbers(first, second);
  if (first.kind == second.kind && first.type == second.type) {
    Value both = first.without_origin();
    both.offsets = united(first.offsets, second.offsets);
    return both;
  }
  // A constant beside a pointer is null or a mark, which nobody follows.
  if (first.is_exact(number) && !second.is(distance)) return second.without_origin();
  if (second.is_exact(number) && !first.is(distance)) return first.without_origin();
  if (first.is(untyped) || second.is(untyped)) return {.kind = untyped};
  if (first.is(pointer)) return loosened(first);
  return second.is(pointer) ? loosened(second) : Value{};
}

Value refined(const Value& found, const Value& claim) {
  // LLVM may say of a loop's counter that it is the pointer which it has replaced.
  if (found.is(number) && !found.offsets.is_index) return found;
  if (claim.is(conflict)) return claim;
  if (!claim.is(pointer)) return claim.is(untyped) && found.is(number) ? claim : found;
  if (!found.is(pointer)) return claim;
  if (const auto both = reconciled(found, claim)) return *both;
  if (leads_nowhere(found))
    return weight_of(claim) == Weight::nothing && found.type->is_byte() ? confirmed(found, claim)
                                                                        : claim;
  if (weight_of(claim) == Weight::nothing) return found;
  if (found.is_loose && !claim.type->is_library) return claim;
  const bool is_of_bytes = passes(found, [](const Type& type) { return type.is_byte(); });
  const bool is_cast =
      weight_of(claim) == Weight::record || (is_of_bytes && weight_of(claim) > weight_of(found));
  return is_cast ? claim : found;
}

bool is_recast(const Value& found, const Value& claim) {
  return found.is(pointer) && weight_of(claim) == Weight::record && !leads_nowhere(found) &&
         !reconciled(found, claim);
}

bool is_foreign_to(const Value& address, const Type& record) {
  if (!address.is(pointer) || leads_nowhere(address)) return false;
  const auto is_or_is_in_record = [&record](const Type& type) {
    return is_same(type, record) || (type.is(Type::Kind::record) && embeds(record, 0, type));
  };
  return !passes(address, is_or_is_in_record);
}

bool may_reach(const Value& address, const Value& start, u64 size) {
  if (!address.is(pointer) || !is_same(*address.type, *start.type)) return false;
  // The elements of plain arrays differ by the variable or member that has them.
  if (!start.type->is_users_record() && start.owner != nullptr && address.owner != nullptr &&
      start.owner != address.owner && !start.owner->empty() && !address.owner->empty())
    return false;
  u64 period = std::gcd(address.offsets.step(), start.offsets.step());
  if (may_wrap(address) || may_wrap(start)) period = std::gcd(period, start.type->size);
  const u64 distance =
      static_cast<u64>(address.offsets.first) - static_cast<u64>(start.offsets.first);
  if (period == 0) return distance < size;
  const auto modulus = static_cast<i64>(period);
  return static_cast<u64>((static_cast<i64>(distance) % modulus + modulus) % modulus) < size;
}

Value combined(const Value& outer, const Value& inner) {
  if (outer.is(conflict)) return outer;
  const auto is_record = [](const Value& value) {
    return value.is(pointer) && weight_of(value) == Weight::record && !leads_nowhere(value);
  };
  if (is_record(outer) && is_record(inner))
    return reconciled(outer, inner).value_or(Value{.kind = conflict});
  return refined(outer, inner);
}

}  // namespace addrtop::types
