#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <optional>
#include <span>
#include <string_view>

#include "formats/bytes.h"

// Questions about one entry of the DWARF tree. libdw notes things in the entries that it is given,
// so they are passed by value.
namespace addrtop::dwarf {

// A nesting of entries deeper than any program has, which bounds what a damaged file can make us
// do.
constexpr int max_depth = 64;

template <typename Visit>
void for_each_child(Dwarf_Die parent, Visit visit) {
  Dwarf_Die child;
  if (dwarf_child(&parent, &child) != 0) return;
  do {
    visit(child);
  } while (dwarf_siblingof(&child, &child) == 0);
}

// The linker leaves the entries of code that it has discarded, with a start of 0 or 1.
template <typename Visit>
void for_each_range(Dwarf_Die entry, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
    if (start > 1) visit(start, end);
  }
}

inline int tag_of(Dwarf_Die entry) { return dwarf_tag(&entry); }
inline bool has(Dwarf_Die entry, unsigned attribute) {
  return dwarf_hasattr(&entry, attribute) != 0;
}
inline bool is_record(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

// An attribute's value, also from the declaration that the entry completes or is a copy of.
std::optional<u64> number(Dwarf_Die entry, unsigned attribute);
std::string_view text(Dwarf_Die entry, unsigned attribute);
std::optional<Dwarf_Die> reference(Dwarf_Die entry, unsigned attribute);
bool flag(Dwarf_Die entry, unsigned attribute);
// An attribute of the entry itself that holds an expression, or a list of them.
std::optional<Dwarf_Attribute> location(Dwarf_Die entry, unsigned attribute = DW_AT_location);
// Empty unless the entry itself has the attribute as one expression.
std::span<const Dwarf_Op> expression(Dwarf_Die entry, unsigned attribute);

// A section of the file that has the unit; empty if there is none.
Bytes section_beside(Dwarf_CU* unit, std::string_view name);

enum class Language : u8 { other, c, cpp, rust, go };
// The language of the entry's unit.
Language language_of(Dwarf_Die entry);
// These count as other languages.
bool is_fortran(Dwarf_Die entry);
bool is_ada(Dwarf_Die entry);

// Whether an entry is declared in a header of the compiler, or of the C, C++ or Rust library.
bool is_from_standard_library(Dwarf_Die entry);
bool is_of_standard_library(std::string_view path);

}  // namespace addrtop::dwarf
