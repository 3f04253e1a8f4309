#include "symbols/static_functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "binary/line_header.h"
#include "model/text.h"
#include "symbols/dwarf_names.h"

namespace addrtop {
namespace {

// Beyond these, a search through all units would hold up the first name.
constexpr std::size_t most_searched_bytes = std::size_t{16} << 20;
constexpr std::size_t most_searched_units = 512;

std::string source_path_of(Dwarf_Die function) {
  Dwarf_Die unit;
  const std::string_view folder = dwarf_diecu(&function, &unit, nullptr, nullptr) != nullptr
                                      ? dwarf::text(unit, DW_AT_comp_dir)
                                      : "";
  return (std::filesystem::path(folder) / dwarf::file(function, DW_AT_decl_file))
      .lexically_normal();
}

}  // namespace

std::string StaticFunctions::origin_of(Dwarf_Die function, const std::string& name) {
  if (!std::exchange(has_searched_, true)) search();
  std::vector<std::string>& paths = paths_[name];
  const auto add = [&paths](const std::string& path) {
    if (std::ranges::count(paths, path) == 0) paths.push_back(path);
  };
  if (const auto known = definitions_.find(dwarf::text(function, DW_AT_name));
      paths.empty() && known != definitions_.end() && known->second.size() > 1) {
    for (const Dwarf_Die& other : known->second) {
      if (dwarf::qualified_name(index_, other) == name) add(source_path_of(other));
    }
  }
  const std::string own = source_path_of(function);
  add(own);
  if (paths.size() == 1) return {};
  const std::string_view file = file_name_of(own);
  const auto is_alike = [file](const std::string& path) { return file_name_of(path) == file; };
  if (std::ranges::count_if(paths, is_alike) == 1) return std::string(file);
  return fmt::format("{}#{}", file,
                     std::count_if(paths.begin(), std::ranges::find(paths, own), is_alike) + 1);
}

void StaticFunctions::search() {
  const std::span<const Dwarf_Die> units = info_.units();
  if (units.empty() || units.size() > most_searched_units ||
      dwarf::section_beside(units[0].cu, ".debug_info").size() > most_searched_bytes)
    return;
  for (const Dwarf_Die& unit : units) collect(info_.tree_of(unit), 0);
}

void StaticFunctions::collect(Dwarf_Die scope, int depth) {
  if (depth == dwarf::max_depth) return;
  dwarf::for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf::tag_of(child);
    if (tag == DW_TAG_namespace && dwarf::text(child, DW_AT_name) != "std") {
      collect(child, depth + 1);
    } else if (tag == DW_TAG_subprogram && !dwarf::has(child, DW_AT_declaration) &&
               !dwarf::has(child, DW_AT_abstract_origin)) {
      definitions_[dwarf::text(child, DW_AT_name)].push_back(child);
    }
  });
}

}  // namespace addrtop
