#pragma once

#include <fmt/format.h>

#include "analysis/field_value.h"

namespace addrtop {

// Takes named values, so that one function gives the members of a JSON object and the cells of a
// row.
class MemberWriter {
 public:
  virtual ~MemberWriter() = default;

  // The cell's text expires with the call.
  virtual void add(std::string_view key, const Cell& cell) = 0;

  void add_number(std::string_view key, std::optional<u64> number) {
    add(key, number_cell(number));
  }
  void add_text(std::string_view key, std::string_view text) { add(key, text_cell(text)); }
  void add_boolean(std::string_view key, bool value) {
    add(key, {Cell::Kind::boolean, value ? 1U : 0U});
  }
  void add_decimal(std::string_view key, std::string_view digits) {
    add(key, digits.empty() ? Cell{} : Cell{Cell::Kind::decimal, 0, digits});
  }
  void add_fraction(std::string_view key, std::optional<double> value) {
    add_decimal(key, value ? fmt::format("{:.6g}", *value) : "");
  }
};

}  // namespace addrtop
