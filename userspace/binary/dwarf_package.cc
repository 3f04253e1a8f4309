#include "binary/dwarf_package.h"

#include <unordered_map>

namespace addrtop {
namespace {

// The index of the DWARF standard's section 7.3.5, or of its forerunner, whose version is 2.
class PackageIndex {
 public:
  explicit PackageIndex(Bytes bytes) {
    ByteReader in(bytes);
    version = in.read<u32>();
    columns = in.read<u32>();
    units = in.read<u32>();
    slots_ = in.read<u32>();
    ids_ = in.take_array(slots_, sizeof(u64));
    rows_ = in.take_array(slots_, sizeof(u32));
    offsets_ = in.take_array(columns * (units + 1), sizeof(u32));
    sizes_ = in.take_array(columns * units, sizeof(u32));
  }

  // Rows count from 1, and 0 is none.
  [[nodiscard]] u64 row_of(u64 id) const {
    for (u64 step = 0; step < slots_; ++step) {
      const u64 slot = (id + step * (id >> 32 | 1)) & (slots_ - 1);
      const u32 row = item<u32>(rows_, slot);
      if (row == 0 || item<u64>(ids_, slot) == id) return row;
    }
    return 0;
  }

  // Empty for the sections that we do not read.
  [[nodiscard]] std::string_view section_in(u64 column) const {
    switch (item<u32>(offsets_, column)) {
      case 1: return ".debug_info.dwo";
      case 3: return ".debug_abbrev.dwo";
      case 5: return version == 2 ? ".debug_loc.dwo" : ".debug_loclists.dwo";
      case 6: return ".debug_str_offsets.dwo";
      case 8: return version == 2 ? "" : ".debug_rnglists.dwo";
      default: return "";
    }
  }

  [[nodiscard]] Bytes part_of(Bytes section, u64 row, u64 column) const {
    ByteReader in(section);
    in.take(item<u32>(offsets_, row * columns + column));
    return in.take(item<u32>(sizes_, (row - 1) * columns + column));
  }

  u32 version;
  u64 columns;
  u64 units;

 private:
  template <typename Number>
  static Number item(Bytes table, u64 index) {
    ByteReader in(table);
    in.take_array(index, sizeof(Number));
    return in.read<Number>();
  }

  u64 slots_;
  Bytes ids_;
  Bytes rows_;
  Bytes offsets_;  // after a row with each column's section
  Bytes sizes_;
};

}  // namespace

std::vector<NamedSection> parts_in_package(std::span<const NamedSection> package, u64 id) try {
  constexpr u64 most_columns = 8;
  const PackageIndex index(bytes_named(package, ".debug_cu_index"));
  const u64 row = index.row_of(id);
  if (row == 0 || index.columns > most_columns || (index.version != 2 && index.version != 5))
    return {};
  std::vector<NamedSection> parts;
  for (u64 column = 0; column < index.columns; ++column) {
    if (const std::string_view name = index.section_in(column); !name.empty())
      parts.push_back({std::string(name), index.part_of(bytes_named(package, name), row, column)});
  }
  return parts;
} catch (const Malformed&) {
  return {};
}

UnitStrings strings_of_unit(std::span<const NamedSection> package,
                            std::span<const NamedSection> parts, unsigned dwarf_version) {
  const std::string_view all = as_text(bytes_named(package, ".debug_str.dwo"));
  const std::size_t header_words = dwarf_version >= 5 ? 2 : 0;
  UnitStrings own;
  std::unordered_map<u32, u32> moved;
  for (ByteReader in(bytes_named(parts, ".debug_str_offsets.dwo"));
       in.rest().size() >= sizeof(u32);) {
    u32& offset = own.offsets.emplace_back(in.read<u32>());
    if (own.offsets.size() <= header_words) continue;
    const auto [place, is_new] = moved.try_emplace(offset, static_cast<u32>(own.texts.size()));
    // Damaged offsets may all lead into one long string, and no copy needs more than the whole.
    if (is_new && offset < all.size() && own.texts.size() <= 2 * all.size())
      own.texts += all.substr(offset, all.find('\0', offset) - offset);
    if (is_new) own.texts += '\0';
    offset = place->second;
  }
  return own;
}

bool has_type_units(std::span<const NamedSection> package) try {
  return PackageIndex(bytes_named(package, ".debug_tu_index")).units != 0;
} catch (const Malformed&) {
  return false;
}

}  // namespace addrtop
