#include "symbols/variable_types.h"

#include "binary/dwarf_entries.h"

namespace addrtop {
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

// Cheaper than parsing the expression, which libdw would also keep, for every local variable.
bool may_be_static(Dwarf_Attribute& location) {
  Dwarf_Block expression;
  if (dwarf_formblock(&location, &expression) != 0 || expression.length == 0) return false;
  const u8 first = expression.data[0];
  return first == DW_OP_addr || first == DW_OP_addrx || first == DW_OP_GNU_addr_index ||
         first == DW_OP_piece;
}

}  // namespace

std::optional<VariableTypes::Found> VariableTypes::find(u64 address) {
  auto found = pieces_.find(address);
  while (found == pieces_.end() && read_units_ < info_.units().size()) {
    collect(info_.tree_of(info_.units()[read_units_++]), false, 0);
    found = pieces_.find(address);
  }
  if (found == pieces_.end()) return {};
  Piece& piece = found->second;
  if (piece.type == nullptr) piece.type = &types_.type_of(piece.variable);
  return Found{piece.type, piece.offset};
}

void VariableTypes::collect(Dwarf_Die scope, bool is_in_function, int depth) {
  if (depth == dwarf::max_depth) return;
  dwarf::for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf::tag_of(child);
    if (tag == DW_TAG_variable) {
      add(child);
    } else if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) {
      collect(child, true, depth + 1);
    } else if (tag == DW_TAG_namespace || tag == DW_TAG_module ||
               (is_in_function && dwarf::is_record(tag))) {
      collect(child, is_in_function, depth + 1);
    }
  });
}

void VariableTypes::add(Dwarf_Die variable) {
  Dwarf_Attribute location;
  Dwarf_Op* steps = nullptr;
  std::size_t count = 0;
  if (dwarf_attr(&variable, DW_AT_location, &location) == nullptr || !may_be_static(location) ||
      dwarf_getlocation(&location, &steps, &count) != 0) {
    return;
  }
  // A piece is in memory only if its address is the last step: a pointer's value may be one too.
  std::optional<u64> address;
  u64 offset = 0;
  for (const Dwarf_Op& step : std::span(steps, count)) {
    if (step.atom != DW_OP_piece) {
      address = address_in(location, step);
      continue;
    }
    if (address) pieces_.try_emplace(*address, Piece{variable, offset});
    address.reset();
    offset += step.number;
  }
  if (address) pieces_.try_emplace(*address, Piece{variable, offset});
}

}  // namespace addrtop
