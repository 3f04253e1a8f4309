#include "symbols/dwarf_names.h"

#include "model/text.h"
#include "symbols/short_name.h"

namespace addrtop::dwarf {
namespace {

std::string name_within(DwarfIndex& index, Dwarf_Die entry, int depth) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    const std::string_view symbol = text(entry, attribute);
    if ((starts_with_any(symbol, {"_Z", "_R"}) || symbol.find("_MOD_") != std::string_view::npos) &&
        tag_of(entry) != DW_TAG_structure_type)
      return short_name(symbol);
  }
  const std::string_view own = text(entry, DW_AT_name);
  const Language language = language_of(entry);
  const bool has_no_scopes = language == Language::c || language == Language::go;
  if (own.empty() || has_no_scopes) return std::string(own);

  std::string name = without_signature(own);
  for (auto scope = index.scope_around(entry); scope; scope = index.scope_around(*scope)) {
    const int tag = tag_of(*scope);
    if (tag == DW_TAG_subprogram && depth < max_depth) {
      const std::string function = name_within(index, *scope, depth + 1);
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

std::string qualified_name(DwarfIndex& index, Dwarf_Die entry) {
  return name_within(index, entry, 0);
}

}  // namespace addrtop::dwarf
