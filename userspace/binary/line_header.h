#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <string>

#include "formats/bytes.h"

namespace addrtop {

// The header of a unit's line program, with its list of source files. To tell a file, libdw would
// run the whole program and keep its rows.
class LineHeader {
 public:
  // Throws Malformed if the unit has none, or a damaged one.
  explicit LineHeader(Dwarf_Die unit);

  // A file with its folder, which may be relative. Empty if there is none with that number.
  [[nodiscard]] std::string path_of(u64 file) const;

  u64 step = 0;  // in which the program counts addresses
  u32 line_base = 0;
  u64 line_range = 0;
  u64 first_special = 0;
  Bytes operand_counts;
  Bytes program;

 private:
  struct Entry {
    std::string_view name;
    u64 folder = 0;
  };

  Entry take_table(ByteReader& in, u64 wanted) const;
  Entry take_field(ByteReader& in, u64 form, bool needs_text) const;
  [[nodiscard]] std::pair<std::string_view, std::string_view> older_parts_of(u64 file) const;

  Dwarf_Die unit_;
  u64 version_ = 0;
  bool is_wide_ = false;
  Bytes tables_;
};

namespace dwarf {

// The source file that an attribute such as DW_AT_decl_file names; empty if there is none.
std::string file(Dwarf_Die entry, unsigned attribute);
// The unit in which that attribute's number counts, and the number.
std::optional<std::pair<Dwarf_Die, u64>> file_number(Dwarf_Die entry, unsigned attribute);
std::string file_in(Dwarf_Die unit, u64 number);

}  // namespace dwarf
}  // namespace addrtop
