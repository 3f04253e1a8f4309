#include "symbols/source_code.h"

#include <filesystem>

#include "binary/line_header.h"
#include "model/text.h"
#include "symbols/dwarf_names.h"

namespace addrtop {
namespace {

std::optional<Dwarf_Die> inner_scope_at(Dwarf_Die scope, u64 address) {
  Dwarf_Die child;
  for (int end = dwarf_child(&scope, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    const bool has_code = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
    if (has_code && dwarf_haspc(&child, address) > 0) return child;
  }
  return {};
}

}  // namespace

std::vector<SourceCode::Level> SourceCode::levels_at(u64 address) {
  std::optional<Dwarf_Die> unit = index_.unit_at(address);
  if (!unit) return {};
  const std::vector<Dwarf_Die> functions = functions_at(address);
  std::vector<Level> levels(std::max<std::size_t>(functions.size(), 1));
  for (std::size_t level = 0; level < functions.size(); ++level) {
    levels[level] = level_of(functions[level]);
    if (level == 0) continue;
    const Dwarf_Die call = functions[level - 1];
    if (const auto file = dwarf::file_number(call, DW_AT_call_file)) {
      place(levels[level].frame, file->first, file->second,
            dwarf::number(call, DW_AT_call_line).value_or(0));
    }
  }
  if (const auto line = lines_.try_emplace(unit->addr, *unit).first->second.at(address))
    place(levels[0].frame, *unit, line->file, line->number);
  return levels;
}

std::vector<Dwarf_Die> SourceCode::functions_at(u64 address) {
  std::vector<Dwarf_Die> functions;
  for (auto scope = index_.function_at(address); scope; scope = inner_scope_at(*scope, address)) {
    if (dwarf::tag_of(*scope) != DW_TAG_lexical_block) functions.push_back(*scope);
  }
  std::ranges::reverse(functions);
  return functions;
}

SourceCode::Level SourceCode::level_of(Dwarf_Die function) {
  const Dwarf_Die original = dwarf::reference(function, DW_AT_abstract_origin).value_or(function);
  const auto [known, is_new] = known_functions_.try_emplace(original.addr);
  Level& level = known->second;
  if (is_new) {
    const std::string name = dwarf::qualified_name(index_, original);
    if (!name.empty()) level.frame.function = names_.intern(name);
    const std::string path = dwarf::file(original, DW_AT_decl_file);
    level.is_standard_library = name.starts_with("std::") || dwarf::is_of_standard_library(path);
    level.is_from_header = level.is_standard_library ||
                           std::filesystem::path(path).extension().native().starts_with(".h");
    if (!level.is_from_header && !path.empty() && !dwarf::flag(original, DW_AT_external)) {
      level.private_to = names_.intern(file_name_of(path));
      // The names of other languages have their whole paths.
      const dwarf::Language language = dwarf::language_of(original);
      const bool may_share_name =
          language == dwarf::Language::c || language == dwarf::Language::cpp;
      const std::string origin =
          may_share_name && !name.empty() ? statics_.origin_of(original, name) : "";
      if (!origin.empty()) level.origin = names_.intern(origin);
    }
  }
  return level;
}

void SourceCode::place(Frame& frame, Dwarf_Die unit, u64 file, u64 line) {
  const auto [known, is_new] = files_.try_emplace({unit.addr, file});
  if (const std::string path = is_new ? dwarf::file_in(unit, file) : ""; !path.empty()) {
    // The line table has put a relative folder before the path already.
    const std::string_view folder = dwarf::text(unit, DW_AT_comp_dir);
    const std::filesystem::path whole =
        std::filesystem::path(folder.starts_with('/') ? folder : "") / path;
    known->second = names_.intern(whole.lexically_normal().native());
  }
  frame.file = known->second;
  if (frame.file) frame.line = static_cast<u32>(line);
}

}  // namespace addrtop
