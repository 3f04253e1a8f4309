#include "types/dwarf_memory.h"

#include "binary/elf_symbols.h"
#include "types/type_names.h"

namespace addrtop::types {
namespace {

using enum Value::Kind;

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

DwarfMemory::DwarfMemory(const Binary& binary, Program& program, FindVariable find_variable,
                         FindOrigin find_origin)
    : Memory(program.reader, program.names),
      binary_(binary),
      program_(program),
      find_variable_(std::move(find_variable)),
      find_origin_(std::move(find_origin)),
      has_fixed_addresses_(binary.file().header().e_type == ET_EXEC) {
  for (const GElf_Phdr& block : binary.file().segments(PT_TLS))
    thread_block_size_ = round_up(block.p_memsz, std::max<u64>(block.p_align, 1));
}

Value DwarfMemory::with_addresses(Value value) const {
  const auto has_it = [&value](const GElf_Phdr& segment) {
    return static_cast<u64>(value.offsets.first) - segment.p_vaddr < segment.p_memsz;
  };
  if (has_fixed_addresses_ && value.is(number) && std::ranges::any_of(binary_.segments(), has_it))
    value.kind = address;
  return value;
}

Value DwarfMemory::variable_around(Offsets offsets, bool is_thread_local) {
  const auto place = static_cast<u64>(offsets.first);
  std::optional<StaticVariables::Found> found;
  u64 start = 0;
  if (is_thread_local) {
    if (offsets.first < 0) found = program_.statics.in_thread_block(place + thread_block_size_);
    if (found) start = place + thread_block_size_ - found->offset;
  } else if (const auto symbol = find_variable_(place)) {
    start = *symbol;
    found = program_.statics.at(start);
    if (found) found->offset += place - start;
  }
  if (!found) return {};
  Value variable =
      Value::variable(*found->type, found->offset, name_of(found->entry, start, is_thread_local));
  variable.offsets = offsets.from(variable.offsets.first);
  return variable;
}

// A static has its function before its name, and may have its source file after it.
const std::string* DwarfMemory::name_of(Dwarf_Die variable, u64 start, bool is_thread_local) {
  const std::string*& known = variable_names_[variable.addr];
  if (known != nullptr) return known;
  DwarfIndex& index = program_.index;
  std::string name = scoped_name(index, variable, dwarf::text(variable, DW_AT_name));
  const dwarf::Language language = dwarf::language_of(variable);
  if (name.empty() || (language != Language::c && language != Language::cpp))
    return known = intern(std::move(name));
  if (const auto scope = index.scope_around(variable);
      scope && dwarf::tag_of(*scope) == DW_TAG_subprogram) {
    const std::string function = scoped_name(index, *scope, dwarf::text(*scope, DW_AT_name));
    if (!function.empty()) name.insert(0, function + "::");
  }
  if (find_origin_ && !dwarf::flag(variable, DW_AT_external)) {
    const std::string origin = find_origin_(start, is_thread_local);
    if (!origin.empty()) name += " (" + origin + ')';
  }
  return known = intern(std::move(name));
}

Value DwarfMemory::load_from_vtable(const Value& pointer) {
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

std::optional<Value> DwarfMemory::load_by_address(const Value& address) {
  if (address.is_exact(thread) && address.offsets.first == 0) return address;
  if (!address.is_exact(Value::Kind::address)) return {};
  if (!slots_) slots_ = own_addresses_by_slot(binary_.file());
  const auto slot = slots_->find(static_cast<u64>(address.offsets.first));
  if (slot == slots_->end()) return {};
  return Value::exactly(Value::Kind::address, slot->second);
}

}  // namespace addrtop::types
