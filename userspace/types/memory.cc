#include "types/memory.h"

#include "types/pointers.h"

namespace addrtop::types {
namespace {

using enum Value::Kind;

// Programs pass anything about as bytes. A wider access at a fixed offset is that of some struct.
std::optional<Untyped> mismatch_of(const Value& value, Access access) {
  const Type& type = *value.type;
  if (type.is(Type::Kind::opaque) || type.is(Type::Kind::function)) return Untyped::untyped_pointer;
  if (type.has_parts() || value.is_variable || type.size == 0) return {};
  if (type.is_byte() && value.extent != Extent::array) {
    const bool has_owner = value.owner != nullptr && !value.owner->empty();
    const bool is_byte = access.width == 1 && (has_owner || value.offsets.first >= 0);
    const bool is_in_buffer = has_owner && !value.offsets.is_exact();
    return is_byte || is_in_buffer ? std::nullopt : std::optional(Untyped::untyped_pointer);
  }
  const bool is_part = access.width < type.size && value.offsets.step() % type.size == 0;
  const bool is_aligned = value.offsets.first % static_cast<i64>(type.size) == 0;
  return is_part || (access.width % type.size == 0 && is_aligned)
             ? std::nullopt
             : std::optional(Untyped::outside_type);
}

// Adds the members that a wide access covers after its first, and says whether there are any.
bool append_further_paths(std::vector<Path>& paths, const Value& value, Access access) {
  const std::size_t count = paths.size();
  const auto rest_of_last = [&paths] {
    const Step& last = paths.back().back();
    return last.type->size > last.offset ? last.type->size - last.offset : u64{1} << 32;
  };
  if (count != 1) return false;
  for (u64 done = rest_of_last(); done < access.width;) {
    const std::vector<Path> next = paths_of(value.shifted(done), {1});
    paths.insert(paths.end(), next.begin(), next.end());
    done += next.empty() ? 1 : rest_of_last();
  }
  return paths.size() != count;
}

}  // namespace

Value Memory::resolved(const Value& address) {
  if (!address.is(Value::Kind::address) && !address.is(thread)) return address;
  const Offsets offsets = address.offsets;
  const auto around = [&](Offsets place) { return variable_around(place, address.is(thread)); };
  Value variable = around(offsets);
  if (variable.is(pointer) && may_index_later_variable(variable)) return {.kind = conflict};
  if (!offsets.is_exact() && (!variable.is(pointer) || paths_of(variable, {}).empty())) {
    // The other of two addresses may be in another variable, and `table[i - 1]` starts before its.
    variable = offsets.is_pair
                   ? joined(around({offsets.first}),
                            around({offsets.shifted(static_cast<u64>(offsets.stride)).first}))
                   : around(offsets.shifted(offsets.step()));
  }
  return variable.is(pointer) || variable.is(conflict) ? variable : address;
}

Value Memory::load(const Value& address, u32 width) {
  if (width != pointer_size) return {};
  if (const auto word = load_by_address(address)) return *word;
  const Value typed = resolved(address);
  if (!typed.is(pointer)) return {};
  Value loaded = typed.type->is(Type::Kind::vtable) ? load_from_vtable(typed) : load_member(typed);
  loaded.is_loose = loaded.is(pointer) && (loaded.is_loose || typed.is_loose);
  return loaded;
}

Value Memory::load_member(const Value& pointer) {
  const std::vector<Path> paths = paths_of(pointer, {pointer_size});
  std::optional<Value> loaded;
  for (const Path& path : paths) {
    Value one;
    if (path.back().type->is(Type::Kind::pointer) && path.back().offset == 0) {
      const auto [target, extent] = target_at(path);
      one = target->is(Type::Kind::opaque) ? Value{.kind = untyped}
                                           : Value::pointer_to(*target, 0, extent);
    }
    // C keeps any pointer in an unsigned word of a union.
    if (paths.size() > 1 && path.back().type->size == pointer_size &&
        path.back().type->own_name.find("unsigned") != std::string_view::npos)
      one.kind = untyped;
    loaded = loaded ? joined(*loaded, one) : one;
  }
  if (!loaded) return {};
  const Type* target = loaded->type;
  if (loaded->is(Value::Kind::pointer) && !target->is_node &&
      (!target->is_users_record() || target->own_name.empty())) {
    TypedAccess holder = names_.of(pointer, paths);
    if (holder.member != holder.type) loaded->owner = intern(std::move(holder.member));
  }
  return *loaded;
}

Value Memory::value_in(const Type& type, u64 offset, const std::string* name) {
  return load_member(Value::variable(type, offset, name));
}

const Type* Memory::type_of(const Value& value) {
  if (!value.is(pointer) || value.is_loose) return nullptr;
  const std::vector<Path> paths = paths_of(value, {});
  if (paths.empty()) return nullptr;
  const auto target = std::ranges::find(paths[0], u64{0}, &Step::offset);
  if (target == paths[0].end() || target->type->is_node) return nullptr;
  const Type*& type = pointer_types_[target->type];
  return type = type != nullptr ? type : &types_.pointer_to(*target->type);
}

TypedAccess Memory::name(const Value& address, Access access, const Value* loaded) {
  const Value typed = resolved(address);
  switch (typed.kind) {
    case pointer: break;
    case untyped: return {.why_not = Untyped::untyped_pointer};
    case conflict: return {.why_not = Untyped::conflict};
    case number:
    case distance: return {.why_not = Untyped::unknown_pointer};
    case frame:
    case thread:
    case Value::Kind::address: return {.why_not = reason_without_variable()};
  }
  if (typed.is_loose) return {.why_not = Untyped::conflict};
  if (typed.type->is(Type::Kind::vtable)) {
    const std::string& table = names_.of(*typed.type);
    return {table, table, table.empty() ? std::optional(Untyped::untyped_pointer) : std::nullopt};
  }
  if (const auto mismatch = mismatch_of(typed, access)) return {.why_not = mismatch};
  std::vector<Path> paths = paths_of(typed, access);
  if (loaded == nullptr || !loaded->is(pointer) || access.width != pointer_size) {
    TypedAccess first = names_.of(typed, paths);
    if (paths.empty() || !append_further_paths(paths, typed, access)) return first;
    const TypedAccess all = names_.of(typed, paths);
    return all.member.find(".{") != std::string::npos ? all : first;
  }
  // Beside a struct, a word still has the type of the variable that it is loaded into.
  if (const Type* type = paths.empty() ? type_of(*loaded) : nullptr)
    return name(Value::variable(*type, 0, nullptr), access);
  // That variable also tells which member of a union is meant.
  const auto is_other = [&](const Path& path) {
    return !path.back().type->is(Type::Kind::pointer) ||
           !is_same(types_.target_of(*path.back().type), *loaded->type);
  };
  if (!std::ranges::all_of(paths, is_other)) std::erase_if(paths, is_other);
  return names_.of(typed, paths);
}

}  // namespace addrtop::types
