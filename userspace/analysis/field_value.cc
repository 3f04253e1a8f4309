#include "analysis/field_value.h"

namespace addrtop {

Cell cell_of(Field field, std::optional<u64> value, const NamePool& names, const RunInfo& info) {
  if (!value) return {};
  if (field == Field::event)
    return *value < info.events.size() ? text_cell(info.events[*value]) : Cell{};
  if (field == Field::op && *value == (AT_OP_LOAD | AT_OP_STORE)) return text_cell("load+store");
  switch (info_of(field).shape) {
    case Shape::address:
    case Shape::hex: return {Cell::Kind::hex, *value};
    case Shape::name: return {Cell::Kind::text, 0, names.text(*value)};
    case Shape::word: return text_cell(word_for(info_of(field).words, *value));
    case Shape::boolean: return {Cell::Kind::boolean, *value};
    default: return {Cell::Kind::number, *value};
  }
}

}  // namespace addrtop
