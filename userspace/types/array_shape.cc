#include "types/array_shape.h"

namespace addrtop::types {
namespace {

ArrayShape::Dimension dimension_of(Dwarf_Die range, i64 usual_first) {
  // Ada and Pascal may index by a range that has a name.
  const auto named = dwarf::reference(range, DW_AT_type);
  if (named && !dwarf::has(range, DW_AT_upper_bound) && !dwarf::has(range, DW_AT_count) &&
      dwarf::tag_of(*named) == DW_TAG_subrange_type)
    range = *named;
  const u64 first = dwarf::number(range, DW_AT_lower_bound).value_or(static_cast<u64>(usual_first));
  const auto last = dwarf::number(range, DW_AT_upper_bound);
  return {static_cast<i64>(first),
          dwarf::number(range, DW_AT_count).value_or(last ? *last + 1 - first : 0)};
}

}  // namespace

ArrayShape::ArrayShape(Dwarf_Die array) {
  if (dwarf::has(array, DW_AT_data_location) || dwarf::has(array, DW_AT_bit_stride)) return;
  Dwarf_Die unit;
  Dwarf_Sword usual_first = 0;
  dwarf_default_lower_bound(dwarf_srclang(dwarf_diecu(&array, &unit, nullptr, nullptr)),
                            &usual_first);
  const u64 usual_order = dwarf::is_fortran(array) ? DW_ORD_col_major : DW_ORD_row_major;
  is_column_major = dwarf::number(array, DW_AT_ordering).value_or(usual_order) == DW_ORD_col_major;
  is_plain = usual_first == 0 && !is_column_major;
  dwarf::for_each_child(array, [&](Dwarf_Die range) {
    if (dwarf::tag_of(range) != DW_TAG_subrange_type) return;
    dimensions.push_back(dimension_of(range, usual_first));
    is_plain = is_plain && dimensions.back().first == 0;
  });
}

bool is_descriptor(const Type& type) {
  return type.entry.addr != nullptr && dwarf::has(type.entry, DW_AT_data_location);
}

}  // namespace addrtop::types
