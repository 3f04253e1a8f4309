#pragma once

#include "model/text.h"
#include "views/format.h"

namespace addrtop {

// Writes comma-separated values. An absent value is an empty cell.
class CsvWriter final : public RowWriter {
 public:
  explicit CsvWriter(std::string& out) : out_(out) {}

  void add_heading(std::span<const std::string_view> keys) override {
    for (const std::string_view key : keys) add_text(key, key);
    end_row();
  }

  void add(std::string_view /*key*/, const Cell& cell) override {
    if (cells_++ != 0) out_ += ',';
    if (cell.kind == Cell::Kind::absent) return;
    has_value_ = true;
    cell.kind == Cell::Kind::text ? append_csv_text(out_, cell.text) : append_cell(out_, cell);
  }

  void end_row() override {
    if (cells_ == 1 && !has_value_) out_ += "\"\"";  // CSV readers skip an empty line
    out_ += '\n';
    cells_ = 0;
    has_value_ = false;
  }

 private:
  std::string& out_;
  std::size_t cells_ = 0;
  bool has_value_ = false;
};

}  // namespace addrtop
