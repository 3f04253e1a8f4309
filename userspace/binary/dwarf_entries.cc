#include "binary/dwarf_entries.h"

#include <algorithm>
#include <array>

#include "binary/elf_file.h"
#include "binary/line_header.h"

namespace addrtop::dwarf {
namespace {

int language_code_of(Dwarf_Die entry) {
  Dwarf_Die unit;
  return dwarf_srclang(dwarf_diecu(&entry, &unit, nullptr, nullptr));
}

}  // namespace

std::optional<u64> number(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&entry, attribute, &found), &value) != 0) return {};
  return value;
}

std::string_view text(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  const char* value = dwarf_formstring(dwarf_attr_integrate(&entry, attribute, &found));
  return value != nullptr ? value : "";
}

std::optional<Dwarf_Die> reference(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Die target;
  if (dwarf_formref_die(dwarf_attr_integrate(&entry, attribute, &found), &target) == nullptr)
    return {};
  return target;
}

bool flag(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  bool is_set = false;
  return dwarf_formflag(dwarf_attr_integrate(&entry, attribute, &found), &is_set) == 0 && is_set;
}

// Go writes expressions in the form of DWARF 3, which libdw refuses in a later version. While they
// are short, the two forms have the same bytes.
std::optional<Dwarf_Attribute> location(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  if (dwarf_attr(&entry, attribute, &found) == nullptr) return {};
  Dwarf_Block block;
  if (found.form == DW_FORM_block1 && dwarf_formblock(&found, &block) == 0 && block.length < 0x80)
    found.form = DW_FORM_exprloc;
  return found;
}

std::span<const Dwarf_Op> expression(Dwarf_Die entry, unsigned attribute) {
  auto found = location(entry, attribute);
  Dwarf_Op* steps = nullptr;
  std::size_t count = 0;
  if (!found || dwarf_getlocation(&*found, &steps, &count) != 0) return {};
  return {steps, count};
}

Bytes section_beside(Dwarf_CU* unit, std::string_view name) {
  return bytes_of(section_of(dwarf_getelf(dwarf_cu_getdwarf(unit)), name));
}

Language language_of(Dwarf_Die entry) {
  // These are of later versions of DWARF than our headers know.
  enum { cpp_17 = 0x2a, cpp_20 = 0x2b, c_17 = 0x2c };
  switch (language_code_of(entry)) {
    case DW_LANG_C:
    case DW_LANG_C89:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case c_17: return Language::c;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case cpp_17:
    case cpp_20: return Language::cpp;
    case DW_LANG_Rust: return Language::rust;
    case DW_LANG_Go: return Language::go;
    default: return Language::other;
  }
}

bool is_fortran(Dwarf_Die entry) {
  constexpr int fortran_18 = 0x2d;
  constexpr auto codes =
      std::to_array<int>({DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95,
                          DW_LANG_Fortran03, DW_LANG_Fortran08, fortran_18});
  return std::ranges::count(codes, language_code_of(entry)) != 0;
}

bool is_ada(Dwarf_Die entry) {
  constexpr int ada_2005 = 0x2e;
  constexpr int ada_2012 = 0x2f;
  constexpr auto codes = std::to_array<int>({DW_LANG_Ada83, DW_LANG_Ada95, ada_2005, ada_2012});
  return std::ranges::count(codes, language_code_of(entry)) != 0;
}

bool is_from_standard_library(Dwarf_Die entry) {
  return is_of_standard_library(file(entry, DW_AT_decl_file));
}

bool is_of_standard_library(std::string_view path) {
  constexpr auto folders = std::to_array<std::string_view>(
      {"/include/c++/", "/lib/gcc/", "/lib/clang/", "/include/bits/", "-linux-gnu/bits/",
       "/usr/include/fortify/", "/rustc/", "/rust/deps/", "/usr/src/rustc-", "/rustlib/src/"});
  // Before 1.75, Rust's own builds had the crates inside its library here.
  if (path.starts_with("/cargo/registry/")) return true;
  // The C library's own headers lie directly in this folder, but so do other libraries'.
  constexpr auto c_headers = std::to_array<std::string_view>(
      {"/usr/include/stdlib.h", "/usr/include/ctype.h", "/usr/include/pthread.h"});
  return std::ranges::count(c_headers, path) != 0 ||
         std::ranges::any_of(folders, [path](std::string_view folder) {
           return path.find(folder) != std::string_view::npos;
         });
}

}  // namespace addrtop::dwarf
