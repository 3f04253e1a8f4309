#include "analysis/field_value.h"

#include <array>
#include <charconv>

#include "model/text.h"

namespace addrtop {
namespace {

void append_number(std::string& out, u64 number, int base) {
  std::array<char, 20> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number, base).ptr);
}

}  // namespace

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

void append_cell(std::string& out, const Cell& cell) {
  switch (cell.kind) {
    case Cell::Kind::absent: out += '-'; break;
    case Cell::Kind::number: append_number(out, cell.number, 10); break;
    case Cell::Kind::boolean: out += cell.number != 0 ? "true" : "false"; break;
    case Cell::Kind::hex: append_number(out += "0x", cell.number, 16); break;
    case Cell::Kind::decimal: out += cell.text; break;
    case Cell::Kind::text: append_printable(out, cell.text); break;
  }
}

}  // namespace addrtop
