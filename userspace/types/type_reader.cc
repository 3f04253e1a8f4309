#include "types/type_reader.h"

#include <algorithm>

#include "model/text.h"
#include "types/array_shape.h"
#include "types/member_place.h"
#include "types/type_names.h"

namespace addrtop::types {
namespace {

// Go's own attributes, and two of its kinds of type.
enum { go_kind = 0x2900, go_embedded_field = 0x2903, go_slice = 23, go_string = 24 };

// A virtual base is found by: dup, deref, a number, minus, deref, plus.
std::optional<i64> slot_of_virtual_base(Dwarf_Die inheritance) {
  const auto steps = dwarf::expression(inheritance, DW_AT_data_member_location);
  if (steps.size() != 6 || steps[3].atom != DW_OP_minus) return {};
  const bool is_literal = steps[2].atom >= DW_OP_lit0 && steps[2].atom <= DW_OP_lit31;
  return static_cast<i64>(-(is_literal ? steps[2].atom - u64{DW_OP_lit0} : steps[2].number));
}

bool is_reserved(std::string_view name) {
  return name.size() > 1 && name[0] == '_' &&
         (name[1] == '_' || (name[1] >= 'A' && name[1] <= 'Z'));
}

Member::Kind kind_of(Dwarf_Die member, std::string_view name, const Type& type) {
  using enum Member::Kind;
  const bool is_embedded = dwarf::flag(member, go_embedded_field);
  if (dwarf::tag_of(member) == DW_TAG_inheritance || (is_embedded && type.is_users_record()))
    return base;
  if (name.empty()) return anonymous;
  if (!is_reserved(name) || !dwarf::is_from_standard_library(member)) return named;
  return name == "_M_elems" || name == "__elems_" ? elements : internal;
}

bool is_qualifier(int tag) {
  return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type || tag == DW_TAG_immutable_type;
}

// C declares a trailing array with no length, or with a length of 0 or 1.
bool is_flexible(const Type& type) {
  return type.is(Type::Kind::array) ? type.size <= type.element->size : type.is_open();
}

// A member of unknown size ends where the next begins.
void settle_ends(Type& record) {
  for (Member& member : record.members) {
    const bool may_go_on =
        record.language != Language::rust &&
        (record.language != Language::go || record.own_name.starts_with("runtime."));
    if (&member == &record.members.back() && may_go_on && is_flexible(*member.type)) {
      member.end = open_end;
    } else if (member.end == member.start) {
      member.end = std::max(record.size, member.start);
      for (const Member& other : record.members) {
        if (&other > &member && other.start >= member.start)
          member.end = std::min(member.end, other.start);
      }
    }
  }
}

u64 end_of_own_part(const Type& record, int depth) {
  u64 end = 0;
  for (const Member& member : record.members) {
    const auto is_this = [&member](const VirtualBase& base) { return base.type == member.type; };
    if (member.kind != Member::Kind::base || depth == dwarf::max_depth) {
      end = std::max(end, member.end);
    } else if (member.start == 0 || std::ranges::none_of(record.virtual_bases, is_this)) {
      end = std::max(end, member.start + end_of_own_part(*member.type, depth + 1));
    }
  }
  return end;
}

// Code reaches a virtual base at a fixed offset only if it knows that the object is a whole one.
// The base then follows all else, where we put it if the sizes agree.
void place_virtual_bases(Type& record) {
  std::vector<const Type*> bases;
  const auto add = [&bases](const Type& type) {
    for (const VirtualBase& base : type.virtual_bases) {
      if (std::ranges::count(bases, base.type) == 0) bases.push_back(base.type);
    }
  };
  add(record);
  for (Member& member : record.members) {
    if (member.kind != Member::Kind::base || member.type->virtual_bases.empty()) continue;
    add(*member.type);
    member.end = member.start + end_of_own_part(*member.type, 0);
    // A class that starts with its base has that one's slots in its table too.
    if (member.start == 0) {
      const std::vector<VirtualBase>& inherited = member.type->virtual_bases;
      record.virtual_bases.insert(record.virtual_bases.end(), inherited.begin(), inherited.end());
    }
  }
  if (bases.size() != 1 || bases[0]->size == 0) return;
  const u64 start = round_up(end_of_own_part(record, 0), bases[0]->alignment);
  const u64 end = start + bases[0]->size;
  if (round_up(end, std::max(record.alignment, bases[0]->alignment)) == record.size)
    record.members.push_back({Member::Kind::base, "", start, end, bases[0]});
}

}  // namespace

const Type& TypeReader::type_of(Dwarf_Die entry, int depth) {
  const auto type = dwarf::reference(entry, DW_AT_type);
  return type ? read(*type, depth) : opaque_type;
}

const Type& TypeReader::read(Dwarf_Die entry, int depth) {
  std::optional<Dwarf_Die> outer_typedef;
  std::optional<Dwarf_Die> inner_typedef;
  for (int step = 0;; ++step) {
    const int tag = dwarf::tag_of(entry);
    const unsigned link = dwarf::has(entry, DW_AT_signature) ? DW_AT_signature : DW_AT_type;
    if (link == DW_AT_type && !is_qualifier(tag)) break;
    if (tag == DW_TAG_typedef) inner_typedef = entry;
    if (!outer_typedef) outer_typedef = inner_typedef;
    const auto next = dwarf::reference(entry, link);
    if (!next || step == dwarf::max_depth) return opaque_type;
    entry = *next;
  }
  if (depth == dwarf::max_depth) return opaque_type;

  // All of Go's interfaces are one of two structs, and only a typedef has their names.
  const std::string_view name = dwarf::text(entry, DW_AT_name);
  const bool is_interface = outer_typedef && (name == "runtime.iface" || name == "runtime.eface");
  const auto [known, is_new] = types_.try_emplace(is_interface ? outer_typedef->addr : entry.addr);
  Type& type = known->second;
  if (type.own_name.empty() && inner_typedef && !type.is(Type::Kind::pointer))
    type.own_name = dwarf::text(is_interface ? *outer_typedef : *inner_typedef, DW_AT_name);
  if (!is_new) return type;

  const int tag = dwarf::tag_of(entry);
  type.entry = entry;
  type.language = dwarf::language_of(entry);
  if (!dwarf::is_record(tag) && tag != DW_TAG_enumeration_type) type.own_name = {};
  if (!name.empty() && !is_interface) type.own_name = name;
  if (tag == DW_TAG_array_type) {
    read_array(entry, type, depth);
  } else if (dwarf::is_record(tag)) {
    read_record(entry, type, depth);
  } else {
    read_scalar(entry, type);
  }
  return type;
}

void TypeReader::read_scalar(Dwarf_Die entry, Type& type) {
  const int tag = dwarf::tag_of(entry);
  if (Dwarf_Word size = 0; dwarf_aggregate_size(&entry, &size) == 0) type.size = size;
  type.alignment = std::clamp<u64>(type.size, 1, 16);
  // Compilers give no size for a pointer to a member. One to a method has an offset besides.
  if (tag == DW_TAG_ptr_to_member_type) {
    const auto member = dwarf::reference(entry, DW_AT_type);
    const bool is_to_method = member && dwarf::tag_of(*member) == DW_TAG_subroutine_type;
    type.size = is_to_method ? 2 * pointer_size : pointer_size;
    type.alignment = pointer_size;
  }
  if (tag == DW_TAG_subroutine_type || tag == DW_TAG_subprogram) {
    type.kind = Type::Kind::function;
  } else if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) {
    const bool is_real = dwarf::number(entry, DW_AT_encoding) == u64{DW_ATE_float};
    type.kind = is_real ? Type::Kind::real : Type::Kind::integer;
  } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
             tag == DW_TAG_rvalue_reference_type) {
    type.kind = Type::Kind::pointer;
    auto target = dwarf::reference(entry, DW_AT_type);
    for (int step = 0; target && step < dwarf::max_depth && is_qualifier(dwarf::tag_of(*target));
         ++step)
      target = dwarf::reference(*target, DW_AT_type);
    type.target_name = target ? dwarf::text(*target, DW_AT_name) : "void";
    if (tag != DW_TAG_pointer_type || type.language == Language::go ||
        starts_with_any(type.own_name, {"&", "alloc::boxed::Box<"}))
      type.extent = Extent::single;
  }
}

void TypeReader::read_array(Dwarf_Die array, Type& type, int depth) {
  const ArrayShape shape(array);
  std::vector<u64> counts;
  for (const auto& dimension : shape.dimensions) counts.push_back(dimension.count);
  if (counts.empty()) return;
  const Type* element = &type_of(array, depth + 1);
  for (; counts.size() > 1; counts.pop_back()) element = &array_of(*element, counts.back());
  type.size = element->size * counts[0];
  type.alignment = element->alignment;
  if (element->size == 0 || !shape.is_plain) return;
  type.kind = Type::Kind::array;
  type.element = element;
}

void TypeReader::read_record(Dwarf_Die record, Type& type, int depth) {
  type.is_library = is_library(record, type);
  if (type.language == Language::cpp || type.language == Language::rust) {
    if (const auto scope = index_.scope_around(record))
      type.scope_name = dwarf::text(*scope, DW_AT_name);
  }
  if (dwarf::has(record, DW_AT_declaration)) {
    if (type.is_library && type.own_name.starts_with("basic_string<char,"))
      return make_up_string(type);
    const auto definition = index_.definition_of(record);
    if (!definition) return;
    type.entry = record = *definition;
  }
  // Until it is whole, the type stays opaque: damaged DWARF may have a record within itself.
  Type whole = type;
  whole.kind = Type::Kind::record;
  whole.size = dwarf::number(record, DW_AT_byte_size).value_or(0);
  whole.alignment = std::max<u64>(dwarf::number(record, DW_AT_alignment).value_or(1), 1);
  const u64 kind = dwarf::number(record, go_kind).value_or(0);
  whole.is_slice = kind == go_slice || kind == go_string;
  whole.is_library = whole.is_library || whole.is_slice;
  read_members(record, whole, depth);
  settle_ends(whole);
  place_virtual_bases(whole);
  if (whole.language == Language::go && whole.own_name.starts_with("bucket<"))
    make_go_bucket_a_node(whole);
  type = std::move(whole);
}

// The variants of a Rust enum become members that overlap, as those of a union do.
void TypeReader::read_members(Dwarf_Die parent, Type& type, int depth) {
  if (depth >= dwarf::max_depth) return;
  const bool holds_variants = dwarf::tag_of(parent) == DW_TAG_variant_part;
  dwarf::for_each_child(parent, [&](Dwarf_Die child) {
    const int tag = dwarf::tag_of(child);
    if (tag == DW_TAG_variant_part || tag == DW_TAG_variant)
      return read_members(child, type, depth + 1);
    // Before DWARF 5, a static member is a member that is only declared.
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf::has(child, DW_AT_declaration))
      return;
    if (auto member = read_member(child, depth)) {
      if (holds_variants)
        member = {Member::Kind::tag, "tag", member->start, member->end, member->type};
      type.members.push_back(*member);
      type.alignment = std::max({type.alignment, member->type->alignment,
                                 dwarf::number(child, DW_AT_alignment).value_or(1)});
    } else if (const auto slot =
                   tag == DW_TAG_inheritance ? slot_of_virtual_base(child) : std::nullopt) {
      type.virtual_bases.push_back({*slot, &type_of(child, depth + 1)});
    }
  });
}

std::optional<Member> TypeReader::read_member(Dwarf_Die entry, int depth) {
  const auto offset = member_offset(entry);
  if (!offset) return {};
  const Type& type = type_of(entry, depth + 1);
  // An empty class may share its place with a member that has something in it.
  if (type.is(Type::Kind::record) && type.members.empty()) return {};
  std::string_view name = dwarf::text(entry, DW_AT_name);
  if (name.starts_with("_vptr")) name = "_vptr";
  Member member{kind_of(entry, name, type), name, *offset, *offset + type.size, &type};
  if (const auto bits = dwarf::number(entry, DW_AT_bit_size)) {
    const u64 first = first_bit(entry, *offset, *bits, type.size);
    member.start = first / 8;
    member.end = (first + *bits + 7) / 8;
    if (member.kind == Member::Kind::named) member.kind = Member::Kind::bit_field;
  }
  return member;
}

// Go's linker describes the buckets of each map, with arrays of keys and of values.
void TypeReader::make_go_bucket_a_node(Type& bucket) {
  bucket.is_node = true;
  for (Member& member : bucket.members) {
    const bool is_key = member.name == "keys";
    if ((!is_key && member.name != "values") || !member.type->is(Type::Kind::array)) continue;
    const Type& element = *member.type->element;
    const Member part{is_key ? Member::Kind::key : Member::Kind::named, is_key ? "key" : "value", 0,
                      element.size, &element};
    const Type& slot = make(
        {.kind = Type::Kind::record, .size = element.size, .is_node = true, .members = {part}});
    member.kind = Member::Kind::anonymous;
    member.type = &array_of(slot, member.type->size / element.size);
  }
}

// From Go 1.24 on, a map leads through tables and groups to slots, which have no name of their own.
const Type* TypeReader::slot_of_go_map(const Type& map) {
  if (const auto known = go_slots_.find(&map); known != go_slots_.end()) return known->second;
  const Type* part = &map;
  for (const char* name : {"dirPtr", "groups", "data", "slots"}) {
    const Member* member = part->member(name);
    if (member == nullptr) return nullptr;
    part = member->type;
    for (int depth = 0; depth < 2 && part->is(Type::Kind::pointer); ++depth)
      part = &target_of(*part);
  }
  if (!part->is(Type::Kind::array) || part->element->members.size() != 2) return nullptr;
  Type slot = *part->element;
  slot.own_name = map.own_name;
  slot.is_node = true;
  slot.is_library = false;
  slot.members[0].kind = Member::Kind::key;
  slot.members[1].kind = Member::Kind::named;
  slot.members[1].name = "value";
  return go_slots_[&map] = &make(slot);
}

// clang leaves std::string to the DWARF of libstdc++ itself, whose ABI fixes the layout.
void TypeReader::make_up_string(Type& type) {
  const auto scope = index_.scope_around(type.entry);
  if (!scope || dwarf::text(*scope, DW_AT_name) != "__cxx11") return;
  const Type& character = make({Type::Kind::integer, 1, 1, "char"});
  type.kind = Type::Kind::record;
  type.size = 32;
  type.alignment = pointer_size;
  type.members = {{Member::Kind::internal, "_M_p", 0, 8, &pointer_to(character)},
                  {Member::Kind::internal, "_M_string_length", 8, 16, &integer(8)},
                  {Member::Kind::internal, "_M_local_buf", 16, 32, &array_of(character, 16)}};
}

bool TypeReader::is_library(Dwarf_Die record, const Type& type) {
  const std::string_view name = dwarf::text(record, DW_AT_name);
  if (type.language == Language::go)
    return starts_with_any(
        name, {"sync.", "sync/atomic.", "runtime.iface", "runtime.eface", "runtime.stringStruct"});
  if (type.language == Language::c) return name.empty() && dwarf::is_from_standard_library(record);

  if (is_in_library(record)) return true;
  if (type.language != Language::rust)
    return name.empty() && dwarf::is_from_standard_library(record);
  return !index_.scope_around(record) && starts_with_any(name, {"&", "*", "(", "alloc::"});
}

bool TypeReader::is_in_library(Dwarf_Die entry) {
  const Language language = dwarf::language_of(entry);
  if (language != Language::cpp && language != Language::rust) return false;
  std::string_view outermost;
  auto scope = index_.scope_around(entry);
  for (int depth = 0; scope && depth < dwarf::max_depth;
       scope = index_.scope_around(*scope), ++depth)
    outermost = dwarf::text(*scope, DW_AT_name);
  if (language == Language::cpp)
    return outermost == "std" || outermost == "__gnu_cxx" || outermost == "absl";
  return outermost == "std" || outermost == "core" || outermost == "alloc" ||
         outermost == "hashbrown";
}

const Type& TypeReader::read_target_of(const Type& type) {
  return type.entry.addr != nullptr ? type_of(type.entry) : opaque_type;
}

const Type& TypeReader::argument_of(Dwarf_Die record, std::size_t number) {
  const Type* found = &opaque_type;
  std::size_t seen = 0;
  dwarf::for_each_child(record, [&](Dwarf_Die child) {
    if (dwarf::tag_of(child) == DW_TAG_template_type_parameter && seen++ == number)
      found = &type_of(child);
    // gcc leaves out the parameters of a template that was first declared without their names.
    if (seen == 0 && number == 0 && dwarf::text(child, DW_AT_name) == "reference")
      found = &target_of(read(child));
  });
  const auto names = arguments_in(dwarf::text(record, DW_AT_name));
  if (found != &opaque_type || number >= names.size()) return *found;
  const auto definition = index_.definition_of(names[number]);
  return definition ? read(*definition) : opaque_type;
}

}  // namespace addrtop::types
