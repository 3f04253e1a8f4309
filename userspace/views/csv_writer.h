#pragma once

#include <fmt/format.h>

#include "views/output.h"

namespace addrtop {

// Takes flat rows as JsonWriter does, so that both formats get their members from one function.
class CsvWriter {
 public:
  explicit CsvWriter(Output& output) : output_(output) {}

  // `add_members(csv, row)` adds the same members for any row; `blank` gives it the header.
  template <typename Rows, typename Row, typename AddMembers>
  void write(const Rows& rows, const Row& blank, AddMembers add_members) {
    is_header_ = true;
    add_members(*this, blank);
    output_.text().back() = '\n';
    is_header_ = false;
    for (const Row& row : rows) {
      add_members(*this, row);
      output_.text().back() = '\n';
      output_.flush_if_large();
    }
  }

  void add(std::string_view key, const Cell& cell) {
    append_cell(output_.text(), is_header_ ? text_cell(key) : cell, Format::csv);
    output_.text() += ',';
  }

  void add_number(std::string_view key, std::optional<u64> number) {
    add(key, number_cell(number));
  }
  void add_text(std::string_view key, std::string_view text) { add(key, text_cell(text)); }

  void add_fraction(std::string_view key, std::optional<double> value) {
    if (is_header_ || !value) return add(key, {});
    fmt::format_to(std::back_inserter(output_.text()), "{:.6g},", *value);
  }

 private:
  Output& output_;
  bool is_header_ = false;
};

}  // namespace addrtop
