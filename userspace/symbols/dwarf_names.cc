#include "symbols/dwarf_names.h"

#include <algorithm>
#include <array>
#include <vector>

#include "symbols/short_name.h"

namespace addrtop::dwarf {
namespace {

Dwarf_Die declaration_of(Dwarf_Die entry) {
  for (int step = 0; step < max_depth; ++step) {
    Dwarf_Attribute link;
    Dwarf_Die earlier;
    if (dwarf_attr(&entry, DW_AT_abstract_origin, &link) == nullptr &&
        dwarf_attr(&entry, DW_AT_specification, &link) == nullptr) {
      break;
    }
    if (dwarf_formref_die(&link, &earlier) == nullptr) break;
    entry = earlier;
  }
  return entry;
}

// Outermost first, without the unit. Entries have no link to their parents, but each lies between
// its parent and that one's next sibling.
std::vector<Dwarf_Die> scopes_around(Dwarf_Die entry) {
  std::vector<Dwarf_Die> scopes;
  Dwarf_Die scope;
  if (dwarf_diecu(&entry, &scope, nullptr, nullptr) == nullptr) return scopes;
  while (scopes.size() < max_depth && dwarf_child(&scope, &scope) == 0) {
    for (Dwarf_Die next; scope.addr < entry.addr && dwarf_siblingof(&scope, &next) == 0 &&
                         next.addr <= entry.addr;) {
      scope = next;
    }
    if (scope.addr == entry.addr) return scopes;
    scopes.push_back(scope);
  }
  return {};
}

std::string name_within(Dwarf_Die entry, int depth) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    const std::string_view symbol = text(entry, attribute);
    if (symbol.starts_with("_Z") && tag_of(entry) != DW_TAG_structure_type)
      return short_name(symbol);
  }
  const std::string_view own = text(entry, DW_AT_name);
  Dwarf_Die unit;
  const int language = dwarf_srclang(dwarf_diecu(&entry, &unit, nullptr, nullptr));
  const bool has_no_scopes = language == DW_LANG_C || language == DW_LANG_C89 ||
                             language == DW_LANG_C99 || language == DW_LANG_C11 ||
                             language == DW_LANG_Go;
  if (own.empty() || has_no_scopes) return std::string(own);

  std::string name = without_signature(own);
  const std::vector<Dwarf_Die> scopes = scopes_around(declaration_of(entry));
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    const int tag = tag_of(*scope);
    if (tag == DW_TAG_subprogram && depth < max_depth) {
      const std::string function = name_within(*scope, depth + 1);
      if (!function.empty()) name.insert(0, function + "::");
      break;
    }
    if (tag != DW_TAG_namespace && !is_record(tag)) continue;
    const std::string_view part = text(*scope, DW_AT_name);
    if (is_record(tag) && (part.empty() || part.starts_with('<')) &&
        name.starts_with("operator()")) {
      name.replace(0, std::string_view("operator()").size(), "{lambda}");
    } else if (!part.empty()) {
      name.insert(0, without_signature(part) + "::");
    }
  }
  return name;
}

}  // namespace

std::string qualified_name(Dwarf_Die entry) { return name_within(entry, 0); }

bool is_from_standard_library(Dwarf_Die entry) {
  constexpr auto folders = std::to_array<std::string_view>(
      {"/include/c++/", "/lib/gcc/", "/lib/clang/", "/include/bits/", "-linux-gnu/bits/",
       "/usr/include/fortify/", "/rustc/"});
  const std::string_view path = file(entry, DW_AT_decl_file);
  // The C library's own headers lie directly in this folder, but so do other libraries'.
  constexpr auto c_headers = std::to_array<std::string_view>(
      {"/usr/include/stdlib.h", "/usr/include/ctype.h", "/usr/include/pthread.h"});
  return std::ranges::count(c_headers, path) != 0 ||
         std::ranges::any_of(folders, [path](std::string_view folder) {
           return path.find(folder) != std::string_view::npos;
         });
}

}  // namespace addrtop::dwarf
