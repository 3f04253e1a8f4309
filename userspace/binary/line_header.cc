#include "binary/line_header.h"

#include <tuple>

#include "binary/dwarf_entries.h"

namespace addrtop {
namespace {

std::string_view take_text(ByteReader& in) {
  const std::string_view text = as_text(in.take(as_text(in.rest()).find('\0')));
  in.take(1);
  return text;
}

}  // namespace

LineHeader::LineHeader(Dwarf_Die unit) : unit_(unit) {
  // A split unit has its skeleton's lines, but a split type unit lists its files by itself.
  Dwarf_Attribute start;
  Dwarf_Word offset = 0;
  if (dwarf_attr_integrate(&unit, DW_AT_stmt_list, &start) == nullptr)
    throw Malformed("a unit has no lines");
  Bytes section = dwarf::section_beside(start.cu, ".debug_line");
  if (section.empty()) {
    section = dwarf::section_beside(start.cu, ".debug_line.dwo");
  } else if (dwarf_formudata(&start, &offset) != 0) {
    throw Malformed("a unit has no lines");
  }
  dwarf_cu_die(start.cu, &unit_, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  ByteReader in(section);
  in.take(offset);

  constexpr u64 mark_of_64_bits = 0xffffffff;
  const u64 length = in.read<u32>();
  is_wide_ = length == mark_of_64_bits;
  ByteReader whole(in.take(is_wide_ ? in.read<u64>() : length));
  version_ = whole.read<u16>();
  if (version_ >= 5) whole.take(2);  // the sizes of an address and a segment
  ByteReader header(whole.take(is_wide_ ? whole.read<u64>() : whole.read<u32>()));
  step = header.read<u8>();
  header.take(version_ >= 4 ? 2 : 1);                  // operations in an instruction, and is_stmt
  line_base = (u32{header.read<u8>()} ^ 0x80) - 0x80;  // a signed byte
  line_range = header.read<u8>();
  first_special = header.read<u8>();
  operand_counts = header.take(first_special - 1);
  tables_ = header.rest();
  program = whole.rest();
}

std::string LineHeader::path_of(u64 file) const try {
  std::string_view folder;
  std::string_view name;
  if (version_ < 5) {
    std::tie(folder, name) = older_parts_of(file);
  } else {
    ByteReader files(tables_);
    take_table(files, ~u64{0});
    const Entry entry = take_table(files, file);
    ByteReader folders(tables_);
    folder = take_table(folders, entry.folder).name;
    name = entry.name;
  }
  if (name.empty() || name.starts_with('/') || folder.empty()) return std::string(name);
  return std::string(folder).append("/").append(name);
} catch (const Malformed&) {
  return {};
}

// Reads a table of DWARF 5 up to an entry, or to its end if there is no such entry.
LineHeader::Entry LineHeader::take_table(ByteReader& in, u64 wanted) const {
  std::vector<std::pair<u64, u64>> fields(in.read<u8>());
  for (auto& [content, form] : fields) {
    content = in.varint();
    form = in.varint();
  }
  const u64 count = in.varint();
  for (u64 index = 0; index < count && !fields.empty(); ++index) {
    Entry entry;
    for (const auto& [content, form] : fields) {
      const Entry field = take_field(in, form, index == wanted && content == DW_LNCT_path);
      if (content == DW_LNCT_path) entry.name = field.name;
      if (content == DW_LNCT_directory_index) entry.folder = field.folder;
    }
    if (index == wanted) return entry;
  }
  return {};
}

// A text is given as the name, and a number as the folder.
LineHeader::Entry LineHeader::take_field(ByteReader& in, u64 form, bool needs_text) const {
  switch (form) {
    case DW_FORM_string: return {take_text(in)};
    case DW_FORM_udata: return {{}, in.varint()};
    case DW_FORM_data1: return {{}, in.read<u8>()};
    case DW_FORM_data2: return {{}, in.read<u16>()};
    case DW_FORM_data4: return {{}, in.read<u32>()};
    case DW_FORM_data8: return {{}, in.read<u64>()};
    case DW_FORM_data16: in.take(16); return {};
    case DW_FORM_block: in.sized(); return {};
    case DW_FORM_strp:
    case DW_FORM_line_strp: break;
    default: throw Malformed("a list of files has an unknown form");
  }
  const u64 offset = is_wide_ ? in.read<u64>() : in.read<u32>();
  if (!needs_text) return {};
  ByteReader texts(
      dwarf::section_beside(unit_.cu, form == DW_FORM_strp ? ".debug_str" : ".debug_line_str"));
  texts.take(offset);
  return {take_text(texts)};
}

// Before DWARF 5, each table ends with an empty name and counts from 1.
std::pair<std::string_view, std::string_view> LineHeader::older_parts_of(u64 file) const {
  ByteReader in(tables_);
  while (!take_text(in).empty()) {
  }
  Entry entry;
  for (u64 index = 0; index < file; ++index) {
    entry.name = take_text(in);
    if (entry.name.empty()) return {};
    entry.folder = in.varint();
    in.varint();  // its time
    in.varint();  // its size
  }
  if (entry.folder == 0) return {dwarf::text(unit_, DW_AT_comp_dir), entry.name};
  in = ByteReader(tables_);
  for (u64 index = 1; index < entry.folder; ++index) {
    if (take_text(in).empty()) return {};
  }
  return {take_text(in), entry.name};
}

namespace dwarf {

// The number counts in the unit that has the attribute, which need not be the entry's.
std::optional<std::pair<Dwarf_Die, u64>> file_number(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word number = 0;
  Dwarf_Die unit;
  if (dwarf_formudata(dwarf_attr_integrate(&entry, attribute, &found), &number) != 0 ||
      dwarf_cu_die(found.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) ==
          nullptr)
    return {};
  return std::pair(unit, number);
}

std::string file_in(Dwarf_Die unit, u64 number) try {
  return LineHeader(unit).path_of(number);
} catch (const Malformed&) {
  return {};
}

std::string file(Dwarf_Die entry, unsigned attribute) {
  const auto found = file_number(entry, attribute);
  return found ? file_in(found->first, found->second) : "";
}

}  // namespace dwarf
}  // namespace addrtop
