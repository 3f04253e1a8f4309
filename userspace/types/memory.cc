#include "types/memory.h"

#include "binary/elf_symbols.h"
#include "types/pointers.h"
#include "types/type_names.h"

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

// The method in a slot of a class's virtual table, which it may have from its first base.
std::optional<Dwarf_Die> virtual_method(const Type& record, u64 slot, int depth = 0) {
  std::optional<Dwarf_Die> found;
  if (record.entry.addr == nullptr || depth == dwarf::max_depth) return found;
  dwarf::for_each_child(record.entry, [&](Dwarf_Die child) {
    const auto steps = dwarf::expression(child, DW_AT_vtable_elem_location);
    if (steps.size() == 1 && steps[0].atom == DW_OP_constu && steps[0].number == slot)
      found = child;
  });
  const bool has_base = !record.members.empty() && record.members[0].kind == Member::Kind::base &&
                        record.members[0].start == 0;
  return found || !has_base ? found : virtual_method(*record.members[0].type, slot, depth + 1);
}

}  // namespace

Memory::Memory(const Binary& binary, Program& program, FindVariable find_variable)
    : binary_(binary),
      program_(program),
      find_variable_(std::move(find_variable)),
      has_fixed_addresses_(binary.file().header().e_type == ET_EXEC) {
  for (const GElf_Phdr& block : binary.file().segments(PT_TLS))
    thread_block_size_ = round_up(block.p_memsz, std::max<u64>(block.p_align, 1));
}

Value Memory::with_addresses(Value value) const {
  const auto has_it = [&value](const GElf_Phdr& segment) {
    return static_cast<u64>(value.offsets.first) - segment.p_vaddr < segment.p_memsz;
  };
  if (has_fixed_addresses_ && value.is(number) && std::ranges::any_of(binary_.segments(), has_it))
    value.kind = address;
  return value;
}

Value Memory::variable_around(Offsets offsets, bool is_thread_local) {
  const auto place = static_cast<u64>(offsets.first);
  std::optional<StaticVariables::Found> found;
  if (is_thread_local) {
    if (offsets.first < 0) found = program_.statics.in_thread_block(place + thread_block_size_);
  } else if (const auto start = find_variable_(place)) {
    found = program_.statics.at(*start);
    if (found) found->offset += place - *start;
  }
  if (!found) return {};
  Value variable = Value::variable(
      *found->type, found->offset,
      intern(scoped_name(program_.index, found->entry, dwarf::text(found->entry, DW_AT_name))));
  variable.offsets = offsets.from(variable.offsets.first);
  return variable;
}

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
  if (address.is_exact(thread) && address.offsets.first == 0) return address;
  if (address.is_exact(Value::Kind::address)) {
    if (!slots_) slots_ = own_addresses_by_slot(binary_.file());
    if (const auto slot = slots_->find(static_cast<u64>(address.offsets.first));
        slot != slots_->end())
      return Value::exactly(Value::Kind::address, slot->second);
  }
  const Value typed = resolved(address);
  if (!typed.is(pointer)) return {};
  Value loaded = typed.type->is(Type::Kind::vtable) ? load_from_vtable(typed) : load_member(typed);
  loaded.is_loose = loaded.is(pointer) && (loaded.is_loose || typed.is_loose);
  return loaded;
}

Value Memory::load_from_vtable(const Value& pointer) {
  if (!pointer.offsets.is_exact()) return {};
  const Type& record = *pointer.type->element;
  for (const VirtualBase& base : record.virtual_bases) {
    if (base.slot != pointer.offsets.first) continue;
    Value distance_to_base = Value::pointer_to(*base.type, 0, Extent::single);
    distance_to_base.kind = distance;
    return distance_to_base;
  }
  const auto method =
      virtual_method(record, static_cast<u64>(pointer.offsets.first) / pointer_size);
  return method ? Value::pointer_to(program_.reader.read(*method), 0, Extent::single) : Value{};
}

Value Memory::load_member(const Value& pointer) {
  const std::vector<Path> paths = paths_of(pointer, {pointer_size});
  std::optional<Value> loaded;
  for (const Path& path : paths) {
    Value one;
    if (path.back().type->is(Type::Kind::pointer) && path.back().offset == 0) {
      const auto [target, extent] = program_.containers.target_of(path);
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
    TypedAccess holder = program_.names.of(pointer, paths);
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
  return type = type != nullptr ? type : &program_.reader.pointer_to(*target->type);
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
    case Value::Kind::address: return {.why_not = Untyped::compiler_data};
  }
  if (typed.is_loose) return {.why_not = Untyped::conflict};
  if (typed.type->is(Type::Kind::vtable)) {
    const std::string& table = program_.names.of(*typed.type);
    return {table, table, table.empty() ? std::optional(Untyped::untyped_pointer) : std::nullopt};
  }
  if (const auto mismatch = mismatch_of(typed, access)) return {.why_not = mismatch};
  std::vector<Path> paths = paths_of(typed, access);
  if (loaded == nullptr || !loaded->is(pointer) || access.width != pointer_size) {
    TypedAccess first = program_.names.of(typed, paths);
    if (paths.empty() || !append_further_paths(paths, typed, access)) return first;
    const TypedAccess all = program_.names.of(typed, paths);
    return all.member.ends_with('}') ? all : first;
  }
  // Beside a struct, a word still has the type of the variable that it is loaded into.
  if (const Type* type = paths.empty() ? type_of(*loaded) : nullptr)
    return name(Value::variable(*type, 0, nullptr), access);
  // That variable also tells which member of a union is meant.
  const auto is_other = [&](const Path& path) {
    return !path.back().type->is(Type::Kind::pointer) ||
           !is_same(program_.reader.target_of(*path.back().type), *loaded->type);
  };
  if (!std::ranges::all_of(paths, is_other)) std::erase_if(paths, is_other);
  return program_.names.of(typed, paths);
}

}  // namespace addrtop::types
