#include "symbols/source_code.h"

#include <filesystem>

#include "symbols/dwarf_names.h"

namespace addrtop {
namespace {

// Functions hide in namespaces, and a lambda's in its class within another function.
void collect_functions(Dwarf_Die scope, SortedRanges<Dwarf_Die>& functions, int depth) {
  if (depth == dwarf::max_depth) return;
  dwarf::for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf::tag_of(child);
    if (tag == DW_TAG_subprogram) {
      if (dwarf::has(child, DW_AT_low_pc) || dwarf::has(child, DW_AT_ranges))
        dwarf::for_each_range(child, [&](u64 start, u64 end) { functions.add(start, end, child); });
    } else if (tag != DW_TAG_namespace && tag != DW_TAG_module && tag != DW_TAG_lexical_block &&
               !dwarf::is_record(tag)) {
      return;
    }
    collect_functions(child, functions, depth + 1);
  });
}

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

// From the units themselves, since clang writes no .debug_aranges.
SourceCode::SourceCode(const DebugInfo& info, NamePool& names) : info_(info), names_(names) {
  for (const Dwarf_Die& unit : info.units()) {
    dwarf::for_each_range(
        unit, [this](u64 start, u64 end) { unit_ranges_.add(start, end, units_.size()); });
    units_.push_back({unit});
  }
  // Each unit that has a copy of an inline function may claim the one that the linker kept, which
  // is the first one's.
  unit_ranges_.sort([](std::size_t index) { return ~index; });
}

std::vector<SourceCode::Level> SourceCode::levels_at(u64 address) {
  const auto* range = unit_ranges_.find(address);
  if (range == nullptr) return {};
  Unit& unit = units_[range->value];
  const std::vector<Dwarf_Die> functions = functions_at(unit, address);
  std::vector<Level> levels(std::max<std::size_t>(functions.size(), 1));
  for (std::size_t level = 0; level < functions.size(); ++level) {
    levels[level] = level_of(functions[level]);
    if (level == 0) continue;
    const Dwarf_Die call = functions[level - 1];
    place(levels[level].frame, unit, dwarf::file(call, DW_AT_call_file),
          dwarf::number(call, DW_AT_call_line).value_or(0));
  }
  Dwarf_Line* row = dwarf_getsrc_die(&unit.entry, address);
  const char* path = dwarf_linesrc(row, nullptr, nullptr);
  if (int line = 0; path != nullptr && dwarf_lineno(row, &line) == 0)
    place(levels[0].frame, unit, path, static_cast<u32>(line));
  return levels;
}

std::vector<Dwarf_Die> SourceCode::functions_at(Unit& unit, u64 address) {
  if (!unit.functions) {
    collect_functions(info_.tree_of(unit.entry), unit.functions.emplace(), 0);
    unit.functions->sort();
  }
  const auto* outermost = unit.functions->find(address);
  if (outermost == nullptr) return {};
  std::vector<Dwarf_Die> functions;
  for (std::optional scope = outermost->value; scope; scope = inner_scope_at(*scope, address)) {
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
    const std::string name = dwarf::qualified_name(original);
    if (!name.empty()) level.frame.function = names_.intern(name);
    level.is_standard_library =
        name.starts_with("std::") || dwarf::is_from_standard_library(original);
  }
  return level;
}

void SourceCode::place(Frame& frame, const Unit& unit, std::string_view path, u64 line) {
  if (path.empty()) return;
  // A relative folder has been put before the path already, by libdw.
  const std::string_view folder = dwarf::text(unit.entry, DW_AT_comp_dir);
  const std::filesystem::path whole =
      std::filesystem::path(folder.starts_with('/') ? folder : "") / path;
  frame.file = names_.intern(whole.lexically_normal().native());
  frame.line = static_cast<u32>(line);
}

}  // namespace addrtop
