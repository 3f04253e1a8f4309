#include "types/static_variables.h"

#include "binary/dwarf_entries.h"

namespace addrtop::types {
namespace {

std::optional<u64> address_in(Dwarf_Attribute& location, const Dwarf_Op& step) {
  if (step.atom == DW_OP_addr) return step.number;
  Dwarf_Attribute indexed;
  Dwarf_Addr address = 0;
  if ((step.atom != DW_OP_addrx && step.atom != DW_OP_GNU_addr_index) ||
      dwarf_getlocation_attr(&location, &step, &indexed) != 0 ||
      dwarf_formaddr(&indexed, &address) != 0) {
    return {};
  }
  return address;
}

bool is_thread_local(u8 last_step) {
  return last_step == DW_OP_form_tls_address || last_step == DW_OP_GNU_push_tls_address;
}

// Cheaper than parsing the expression, which libdw would also keep, for every local variable.
bool may_be_static(Dwarf_Attribute& location) {
  Dwarf_Block expression;
  if (dwarf_formblock(&location, &expression) != 0 || expression.length == 0) return false;
  const u8 first = expression.data[0];
  return first == DW_OP_addr || first == DW_OP_addrx || first == DW_OP_GNU_addr_index ||
         first == DW_OP_piece || is_thread_local(expression.data[expression.length - 1]);
}

}  // namespace

StaticVariables::StaticVariables(StaticVariables&& earlier, TypeReader& reader)
    : search_(std::move(earlier.search_)),
      reader_(reader),
      pieces_(std::move(earlier.pieces_)),
      in_common_blocks_(std::move(earlier.in_common_blocks_)),
      thread_locals_(std::move(earlier.thread_locals_)),
      read_trees_(std::move(earlier.read_trees_)) {}

std::optional<StaticVariables::Found> StaticVariables::at(u64 address) {
  while (!pieces_.contains(address)) {
    if (in_common_blocks_.contains(address) || !read_next_unit()) return {};
  }
  const Piece& piece = pieces_.at(address);
  return Found{piece.variable, &reader_.type_of(piece.variable), piece.offset};
}

std::optional<StaticVariables::Found> StaticVariables::at(u64 start, u64 offset) {
  if (auto found = at(start)) {
    found->offset += offset;
    return found;
  }
  if (!in_common_blocks_.contains(start)) return {};
  const auto& [address, variable] = *std::prev(in_common_blocks_.upper_bound(start + offset));
  const Type& type = reader_.type_of(variable);
  const u64 within = start + offset - address;
  return within < type.size ? std::optional(Found{variable, &type, within, true}) : std::nullopt;
}

std::optional<StaticVariables::Found> StaticVariables::in_thread_block(u64 offset) {
  do {
    const auto after = thread_locals_.upper_bound(offset);
    if (after == thread_locals_.begin()) continue;
    const auto& [start, variable] = *std::prev(after);
    const Type& type = reader_.type_of(variable);
    if (offset - start < type.size) return Found{variable, &type, offset - start};
  } while (read_next_unit());
  return {};
}

bool StaticVariables::read_next_unit() {
  const auto tree = search_.next_tree();
  if (tree) read_ahead(*tree);
  return tree.has_value();
}

void StaticVariables::read_ahead(Dwarf_Die tree) {
  if (read_trees_.insert(tree.addr).second) collect(tree, false, 0);
}

void StaticVariables::search_on() {
  if (!search_.resume()) return;
  while (read_next_unit()) {
  }
}

void StaticVariables::collect(Dwarf_Die scope, bool is_in_function, int depth) {
  if (depth == dwarf::max_depth) return;
  dwarf::for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf::tag_of(child);
    if (tag == DW_TAG_variable) {
      add(child);
    } else if (tag == DW_TAG_common_block) {
      add_common_block(child);
    } else if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) {
      collect(child, true, depth + 1);
    } else if (tag == DW_TAG_namespace || tag == DW_TAG_module ||
               (is_in_function && dwarf::is_record(tag))) {
      collect(child, is_in_function, depth + 1);
    }
  });
}

// Each procedure may lay out a block in its own way, and only one of them is taken.
void StaticVariables::add_common_block(Dwarf_Die block) {
  std::map<u64, Dwarf_Die> variables;
  dwarf::for_each_child(block, [&](Dwarf_Die variable) {
    auto location = dwarf::location(variable);
    const auto steps = dwarf::expression(variable, DW_AT_location);
    const auto address = steps.empty() ? std::nullopt : address_in(*location, steps[0]);
    const bool has_offset = steps.size() == 2 && steps[1].atom == DW_OP_plus_uconst;
    if (address && (steps.size() == 1 || has_offset))
      variables.try_emplace(*address + (has_offset ? steps[1].number : 0),
                            search_.lasting(variable));
  });
  if (!variables.empty() && !in_common_blocks_.contains(variables.begin()->first))
    in_common_blocks_.merge(variables);
}

void StaticVariables::add(Dwarf_Die variable) {
  auto location = dwarf::location(variable);
  if (!location || !may_be_static(*location)) return;
  const auto steps = dwarf::expression(variable, DW_AT_location);
  variable = search_.lasting(variable);
  if (steps.size() == 2 && is_thread_local(steps[1].atom) &&
      (steps[0].atom == DW_OP_const8u || steps[0].atom == DW_OP_const4u)) {
    thread_locals_.try_emplace(steps[0].number, variable);
  }
  // A piece is in memory only if its address is the last step: a pointer's value may be one too.
  std::optional<u64> address;
  u64 offset = 0;
  for (const Dwarf_Op& step : steps) {
    if (step.atom != DW_OP_piece) {
      address = address_in(*location, step);
      continue;
    }
    if (address) pieces_.try_emplace(*address, Piece{variable, offset});
    address.reset();
    offset += step.number;
  }
  if (address) pieces_.try_emplace(*address, Piece{variable, offset});
}

}  // namespace addrtop::types
