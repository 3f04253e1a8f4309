#include "symbols/type_reader.h"

#include <algorithm>

#include "symbols/dwarf_names.h"

namespace addrtop {
namespace {

using MemberKind = DataType::Member::Kind;

// Nothing for a virtual base, whose place is known only at run time.
std::optional<u64> member_offset(Dwarf_Die member) {
  Dwarf_Attribute location;
  if (dwarf_attr(&member, DW_AT_data_member_location, &location) == nullptr) return 0;
  Dwarf_Op* steps = nullptr;
  std::size_t count = 0;
  if (dwarf_getlocation(&location, &steps, &count) != 0 || count != 1 ||
      steps[0].atom != DW_OP_plus_uconst) {
    return {};
  }
  return steps[0].number;
}

// The older form counts from the highest bit of the word that holds the field.
u64 first_bit(Dwarf_Die member, u64 offset, u64 bits, u64 type_size) {
  if (const auto first = dwarf::number(member, DW_AT_data_bit_offset)) return *first;
  const auto from_top = dwarf::number(member, DW_AT_bit_offset);
  const u64 word = dwarf::number(member, DW_AT_byte_size).value_or(type_size);
  return from_top ? 8 * (offset + word) - *from_top - bits : 8 * offset;
}

bool is_reserved(std::string_view name) {
  return name.size() > 1 && name[0] == '_' &&
         (name[1] == '_' || (name[1] >= 'A' && name[1] <= 'Z'));
}

MemberKind kind_of(Dwarf_Die member, std::string_view name) {
  if (name.empty()) return MemberKind::transparent;
  if (!is_reserved(name) || !dwarf::is_from_standard_library(member)) return MemberKind::named;
  return name == "_M_elems" || name == "__elems_" ? MemberKind::elements : MemberKind::internal;
}

bool counts_from_zero(Dwarf_Die entry) {
  Dwarf_Die unit;
  Dwarf_Sword first = 0;
  dwarf_default_lower_bound(dwarf_srclang(dwarf_diecu(&entry, &unit, nullptr, nullptr)), &first);
  return first == 0;
}

}  // namespace

const DataType& TypeReader::type_of(Dwarf_Die entry, int depth) {
  static const DataType unknown;
  auto found = dwarf::reference(entry, DW_AT_type);
  for (int step = 0; found && step < dwarf::max_depth; ++step) {
    if (dwarf_peel_type(&*found, &*found) != 0) return unknown;
    if (!dwarf::has(*found, DW_AT_signature)) break;
    found = dwarf::reference(*found, DW_AT_signature);
  }
  if (!found || depth == dwarf::max_depth) return unknown;
  const auto [known, is_new] = types_.try_emplace(found->addr);
  DataType& type = known->second;
  if (!is_new) return type;

  const int tag = dwarf::tag_of(*found);
  if (tag == DW_TAG_array_type) {
    read_array(*found, type, depth);
  } else if (dwarf::is_record(tag)) {
    if (dwarf::has(*found, DW_AT_declaration)) found = definition_of(*found);
    if (found) read_record(*found, type, depth);
  } else if (Dwarf_Word size = 0; dwarf_aggregate_size(&*found, &size) == 0) {
    type.size = size;
  }
  return type;
}

void TypeReader::read_array(Dwarf_Die array, DataType& type, int depth) {
  std::vector<u64> counts;  // 0 where it is open
  dwarf::for_each_child(array, [&counts](Dwarf_Die dimension) {
    if (dwarf::tag_of(dimension) != DW_TAG_subrange_type) return;
    const auto last = dwarf::number(dimension, DW_AT_upper_bound);
    counts.push_back(dwarf::number(dimension, DW_AT_count).value_or(last ? *last + 1 : 0));
  });
  const DataType& element = type_of(array, depth + 1);
  std::vector<u64> strides(counts.size());
  u64 size = element.size;
  for (std::size_t dimension = counts.size(); dimension-- != 0; size *= counts[dimension])
    strides[dimension] = size;
  type.size = size;
  if (strides.empty() || std::ranges::count(strides, 0) != 0 || !counts_from_zero(array)) return;
  type.element = &element;
  type.strides = std::move(strides);
}

void TypeReader::read_record(Dwarf_Die record, DataType& type, int depth) {
  std::vector<DataType::Member> members;
  dwarf::for_each_child(record, [&](Dwarf_Die child) {
    if (const auto member = read_member(child, depth)) members.push_back(*member);
  });
  // A member of unknown size ends where the next begins, and a flexible array with the variable.
  for (DataType::Member& member : members) {
    if (member.end != member.start) continue;
    member.end = ~u64{0};
    for (const DataType::Member& other : members) {
      if (&other > &member && other.start >= member.start)
        member.end = std::min(member.end, other.start);
    }
  }
  type = {dwarf::number(record, DW_AT_byte_size).value_or(0), true, std::move(members)};
}

std::optional<DataType::Member> TypeReader::read_member(Dwarf_Die entry, int depth) {
  const int tag = dwarf::tag_of(entry);
  // Before DWARF 5, a static member is a member that is only declared.
  if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf::has(entry, DW_AT_declaration))
    return {};
  const auto offset = member_offset(entry);
  if (!offset) return {};
  const DataType& type = type_of(entry, depth + 1);
  // An empty class may share its place with a member that has something in it.
  if (type.is_record && type.members.empty()) return {};
  std::string_view name = dwarf::text(entry, DW_AT_name);
  if (name.starts_with("_vptr")) name = "_vptr";
  DataType::Member member{kind_of(entry, name), name, *offset, *offset + type.size, &type};
  if (const auto bits = dwarf::number(entry, DW_AT_bit_size)) {
    const u64 first = first_bit(entry, *offset, *bits, type.size);
    member.start = first / 8;
    member.end = (first + *bits + 7) / 8;
    if (member.kind == MemberKind::named) member.kind = MemberKind::bit_field;
  }
  return member;
}

// Compilers describe a class only in the unit that has its virtual table or its constructor.
std::optional<Dwarf_Die> TypeReader::definition_of(Dwarf_Die declaration) {
  const std::string wanted = dwarf::qualified_name(declaration);
  std::vector<const void*> rejected;
  while (true) {
    const auto [first, last] = definitions_.equal_range(dwarf::text(declaration, DW_AT_name));
    for (auto each = first; each != last; ++each) {
      if (std::ranges::count(rejected, each->second.addr) != 0) continue;
      if (dwarf::qualified_name(each->second) == wanted) return each->second;
      rejected.push_back(each->second.addr);
    }
    if (searched_units_ == info_.units().size()) return {};
    collect_definitions(info_.tree_of(info_.units()[searched_units_++]), 0);
  }
}

void TypeReader::collect_definitions(Dwarf_Die scope, int depth) {
  if (depth == dwarf::max_depth) return;
  dwarf::for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf::tag_of(child);
    if (tag != DW_TAG_namespace && !dwarf::is_record(tag)) return;
    // What has no name is private to its unit, with all that is in it.
    const std::string_view name = dwarf::text(child, DW_AT_name);
    if (name.empty()) return;
    if (tag != DW_TAG_namespace && !dwarf::has(child, DW_AT_declaration))
      definitions_.emplace(name, child);
    collect_definitions(child, depth + 1);
  });
}

}  // namespace addrtop
