#include "binary/dwarf_index.h"

#include "binary/dwarf_entries.h"

namespace addrtop {
namespace {

Dwarf_Die declaration_of(Dwarf_Die entry) {
  for (int step = 0; step < dwarf::max_depth; ++step) {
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

}  // namespace

// The ranges come from the units themselves, since clang writes no .debug_aranges.
DwarfIndex::DwarfIndex(const DebugInfo& info) : info_(info) {
  for (std::size_t unit = 0; unit < info.units().size(); ++unit) {
    const PassingUnit passing(info, info.units()[unit]);
    dwarf::for_each_range(passing.entry(), [&](u64 start, u64 end) {
      unit_ranges_.add(start, end, unit);
      count_addition();
    });
    count_addition();
  }
  // Each unit that has a copy of an inline function may claim the one that the linker kept, which
  // is the first one's.
  unit_ranges_.sort([](std::size_t unit) { return ~unit; });
}

std::optional<Dwarf_Die> DwarfIndex::unit_at(u64 address) {
  const auto* range = unit_ranges_.find(address);
  return range != nullptr ? std::optional(info_.units()[range->value]) : std::nullopt;
}

std::optional<Dwarf_Die> DwarfIndex::function_at(u64 address) {
  const auto* range = unit_ranges_.find(address);
  if (range == nullptr) return {};
  const auto* function = read(info_.tree_of(info_.units()[range->value])).functions.find(address);
  return function != nullptr ? std::optional(function->value) : std::nullopt;
}

std::optional<Dwarf_Die> DwarfIndex::scope_around(Dwarf_Die entry) {
  entry = declaration_of(entry);
  Dwarf_Die tree;
  if (dwarf_diecu(&entry, &tree, nullptr, nullptr) == nullptr) return {};
  const Unit& unit = read(tree);
  const auto after = std::ranges::upper_bound(unit.spans, static_cast<const void*>(entry.addr), {},
                                              &std::pair<const void*, u32>::first);
  const u32 scope = after == unit.spans.begin() ? 0 : std::prev(after)->second;
  return scope != 0 ? std::optional(unit.scopes[scope]) : std::nullopt;
}

bool DwarfIndex::has_types_beside(Dwarf_Die entry) {
  entry = declaration_of(entry);
  Dwarf_Die tree;
  if (dwarf_diecu(&entry, &tree, nullptr, nullptr) == nullptr) return false;
  // dwz moves the types elsewhere, and so does Go's linker. Assembly has none to lack.
  const dwarf::Language language = dwarf::language_of(tree);
  return language == dwarf::Language::go || language == dwarf::Language::other ||
         read(tree).has_types;
}

std::span<const Dwarf_Die> DwarfIndex::scopes_beside(Dwarf_Die entry) {
  Dwarf_Die tree;
  if (dwarf_diecu(&entry, &tree, nullptr, nullptr) == nullptr) return {};
  return read(tree).scopes;
}

DwarfIndex::Unit& DwarfIndex::read(Dwarf_Die tree) {
  const auto [entry, is_new] = units_.try_emplace(tree.addr);
  Unit& unit = entry->second;
  if (is_new) {
    unit.scopes.push_back(tree);
    collect_scopes(unit, tree, 0, 0);
    unit.functions.sort();
  }
  return unit;
}

// Functions hide in namespaces, and a lambda's in its class within another function.
void DwarfIndex::collect_scopes(Unit& unit, Dwarf_Die parent, u32 scope, int depth) {
  if (depth == dwarf::max_depth) return;
  dwarf::for_each_child(parent, [&](Dwarf_Die child) {
    const int tag = dwarf::tag_of(child);
    unit.has_types = unit.has_types || tag == DW_TAG_base_type || tag == DW_TAG_pointer_type ||
                     tag == DW_TAG_imported_unit;
    const bool is_function = tag == DW_TAG_subprogram;
    const bool is_scope = is_function || tag == DW_TAG_namespace || dwarf::is_record(tag);
    // Parameters are the commonest entries, and nobody asks what is around them.
    if (!is_scope && tag != DW_TAG_module && tag != DW_TAG_lexical_block &&
        tag != DW_TAG_variable && tag != DW_TAG_enumeration_type && tag != DW_TAG_member) {
      return;
    }
    count_addition();
    if (unit.spans.empty() || unit.spans.back().second != scope)
      unit.spans.emplace_back(child.addr, scope);
    if (is_function && (dwarf::has(child, DW_AT_low_pc) || dwarf::has(child, DW_AT_ranges)))
      dwarf::for_each_range(child,
                            [&](u64 start, u64 end) { unit.functions.add(start, end, child); });
    if (dwarf_haschildren(&child) != 1) return;
    if (!is_scope) return collect_scopes(unit, child, scope, depth + 1);
    const std::size_t known_spans = unit.spans.size();
    unit.scopes.push_back(child);
    collect_scopes(unit, child, static_cast<u32>(unit.scopes.size() - 1), depth + 1);
    if (unit.spans.size() == known_spans) unit.scopes.pop_back();
  });
}

// Compilers describe a class only in the unit that has its virtual table or its constructor.
std::optional<Dwarf_Die> DwarfIndex::definition_of(Dwarf_Die declaration) {
  std::string path(dwarf::text(declaration, DW_AT_name));
  auto scope = scope_around(declaration);
  for (int depth = 0; scope && depth < dwarf::max_depth; scope = scope_around(*scope), ++depth)
    path.insert(0, std::string(dwarf::text(*scope, DW_AT_name)) + "::");
  return search(path);
}

std::optional<Dwarf_Die> DwarfIndex::search(const std::string& path) {
  const std::size_t key = std::hash<std::string>{}(path);
  while (!definitions_.contains(key)) {
    if (!search_next_unit()) return {};
  }
  return definitions_.at(key);
}

bool DwarfIndex::search_next_unit() {
  const auto tree = search_.next_tree();
  std::string scopes;
  if (tree) collect_definitions(*tree, scopes, 0);
  return tree.has_value();
}

void DwarfIndex::search_on() {
  if (!search_.resume()) return;
  while (search_next_unit()) {
  }
}

void DwarfIndex::count_addition() {
  if (++added_ % 1024 == 0) info_.check_room();
}

void DwarfIndex::collect_definitions(Dwarf_Die scope, std::string& path, int depth) {
  if (depth == dwarf::max_depth) return;
  const std::size_t length = path.size();
  dwarf::for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf::tag_of(child);
    if (tag != DW_TAG_namespace && !dwarf::is_record(tag)) return;
    // What has no name is private to its unit, with all that is in it.
    const std::string_view name = dwarf::text(child, DW_AT_name);
    if (name.empty()) return;
    path += name;
    count_addition();
    if (tag != DW_TAG_namespace && !dwarf::has(child, DW_AT_declaration))
      definitions_.try_emplace(std::hash<std::string>{}(path), search_.lasting(child));
    collect_definitions(child, path += "::", depth + 1);
    path.resize(length);
  });
}

}  // namespace addrtop
