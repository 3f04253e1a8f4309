#include "layout/record_reader.h"

#include <fmt/format.h>

#include "binary/line_header.h"
#include "layout/arrangement.h"
#include "layout/declarations.h"
#include "model/text.h"
#include "types/member_place.h"

namespace addrtop::layout {
namespace {

std::string_view access_to(Dwarf_Die member, int record_tag) {
  const u64 usual = record_tag == DW_TAG_class_type ? DW_ACCESS_private : DW_ACCESS_public;
  const u64 access = dwarf::number(member, DW_AT_accessibility).value_or(usual);
  if (access == DW_ACCESS_protected) return "protected";
  return access == DW_ACCESS_private ? "private" : "public";
}

Field read_field(types::Program& program, const types::Type& record, Dwarf_Die entry, u64 offset) {
  const types::Type& type = program.reader.type_of(entry);
  Field field{
      .name = std::string(dwarf::text(entry, DW_AT_name)),
      .first_bit = 8 * offset,
      .bits = 8 * type.size,
      .alignment = std::max(type.alignment, dwarf::number(entry, DW_AT_alignment).value_or(1)),
      .type_size = type.size,
      .is_record = type.is(types::Type::Kind::record)};
  if (record.language == Language::cpp)
    field.access = access_to(entry, dwarf::tag_of(record.entry));
  if (dwarf::tag_of(entry) == DW_TAG_inheritance) {
    field.kind = Field::Kind::base;
    field.declaration = field.name = program.names.of(type);
    if (type.members.empty()) field.bits = 0;
  } else if (field.name.starts_with("_vptr")) {
    field.kind = Field::Kind::vptr;
    field.declaration = field.name = "vptr";
  } else {
    field.declaration = declare_member(program.index, record.entry, entry);
    const bool has_own_alignment = field.alignment > type.alignment;
    if (has_own_alignment && record.language != Language::rust)
      field.declaration = aligned(field.declaration, field.alignment, record.language);
  }
  if (const auto bits = dwarf::number(entry, DW_AT_bit_size)) {
    field.kind = Field::Kind::bits;
    field.first_bit = types::first_bit(entry, offset, *bits, type.size);
    field.bits = *bits;
  }
  return field;
}

// A Rust enum has no members of its own to declare, so its variants stand for them.
std::vector<Field> variants_of(const types::Type& type) {
  std::vector<Field> fields;
  for (const types::Member& member : type.members) {
    fields.push_back({.name = std::string(member.name),
                      .declaration = std::string(member.name),
                      .first_bit = 8 * member.start,
                      .bits = 8 * member.type->size});
  }
  return fields;
}

// A base class leaves the padding at its end to the members that follow.
void end_bases_at_next_field(std::vector<Field>& fields) {
  for (std::size_t i = 0; i + 1 < fields.size(); ++i) {
    if (fields[i].kind == Field::Kind::base)
      fields[i].bits = std::min(fields[i].bits, fields[i + 1].first_bit - fields[i].first_bit);
  }
}

std::string_view reason_to_keep(const Record& record, const types::Type& type) {
  if (record.keyword == "union") return "it is a union";
  if (!type.virtual_bases.empty()) return "it has a virtual base";
  if (record.language == Language::other) return "it is not in C, C++, Rust or Go";
  const bool is_of_runtime = record.language == Language::go &&
                             starts_with_any(type.own_name, {"runtime.", "internal/", "reflect."});
  if (is_of_runtime || dwarf::is_from_standard_library(type.entry))
    return "it belongs to the standard library";
  if (record.language == Language::rust && !record.fields.empty() &&
      record.fields[0].name.starts_with("__"))
    return "its fields go by their positions";
  if (!follows_usual_rules(record))
    return "it is packed, or has members that DWARF does not describe";
  return {};
}

}  // namespace

Record read_record(types::Program& program, const types::Type& type) {
  const int tag = dwarf::tag_of(type.entry);
  Record record{.is_typedef = dwarf::text(type.entry, DW_AT_name).empty(),
                .language = type.language,
                .size = type.size,
                .alignment = type.alignment};
  if (tag != DW_TAG_structure_type) record.keyword = tag == DW_TAG_union_type ? "union" : "class";
  if (const std::string file = dwarf::file(type.entry, DW_AT_decl_file); !file.empty()) {
    record.declared_at = fmt::format("{}:{}", file_name_of(file),
                                     dwarf::number(type.entry, DW_AT_decl_line).value_or(0));
  }
  const std::string_view plain = type.own_name.substr(0, type.own_name.find_first_of("<["));
  record.is_instance = plain != type.own_name;
  record.own_name = plain.substr(type.language == Language::go ? plain.rfind('.') + 1 : 0);

  bool has_variants = false;
  dwarf::for_each_child(type.entry, [&](Dwarf_Die child) {
    const int child_tag = dwarf::tag_of(child);
    has_variants = has_variants || child_tag == DW_TAG_variant_part;
    if (child_tag != DW_TAG_member && child_tag != DW_TAG_inheritance) return;
    // Before DWARF 5, a static member is a member that is only declared.
    const auto offset = types::member_offset(child);
    if (offset && !dwarf::has(child, DW_AT_declaration))
      record.fields.push_back(read_field(program, type, child, *offset));
  });
  if (has_variants) {
    record.keyword = "enum";
    record.fields = variants_of(type);
  }
  std::ranges::stable_sort(record.fields, {}, &Field::first_bit);
  end_bases_at_next_field(record.fields);
  if (type.is_open() && !record.fields.empty() && record.fields.back().kind == Field::Kind::plain)
    record.fields.back().kind = Field::Kind::flexible;
  record.hides_bytes = !type.virtual_bases.empty();
  record.fixed_because = has_variants ? "it is an enum" : reason_to_keep(record, type);
  return record;
}

}  // namespace addrtop::layout
