#pragma once

#include "binary/dwarf_entries.h"

// Where DWARF puts a member in its record.
namespace addrtop::types {

// Nothing for a virtual base, whose place is known only at run time.
inline std::optional<u64> member_offset(Dwarf_Die member) {
  if (!dwarf::has(member, DW_AT_data_member_location)) return 0;
  if (const auto offset = dwarf::number(member, DW_AT_data_member_location)) return offset;
  const auto steps = dwarf::expression(member, DW_AT_data_member_location);
  if (steps.size() != 1 || steps[0].atom != DW_OP_plus_uconst) return {};
  return steps[0].number;
}

// The older form counts from the highest bit of the word that holds the field.
inline u64 first_bit(Dwarf_Die member, u64 offset, u64 bits, u64 type_size) {
  if (const auto first = dwarf::number(member, DW_AT_data_bit_offset)) return *first;
  const auto from_top = dwarf::number(member, DW_AT_bit_offset);
  const u64 word = dwarf::number(member, DW_AT_byte_size).value_or(type_size);
  return from_top ? 8 * (offset + word) - *from_top - bits : 8 * offset;
}

}  // namespace addrtop::types
