#pragma once

#include <fmt/format.h>

#include <memory>

#include "analysis/field_value.h"
#include "system/output.h"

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

class CallTree;
class HeatMap;
struct Report;

// Appends flat rows to a text. A later writer may continue the table that an earlier one began.
class RowWriter : public MemberWriter {
 public:
  virtual void add_heading(std::span<const std::string_view> keys) = 0;
  virtual void end_row() = 0;
};

// A value of --format; cli/output_formats.cc lists them. Each subcommand has a view for each of the
// first three layouts, so a new format of rows serves them all.
struct Format {
  enum class Layout { text, json, rows, page };

  std::string_view name = "table";
  Layout layout = Layout::text;
  std::unique_ptr<RowWriter> (*make_row_writer)(std::string& out) = nullptr;
  // A page is a file that holds one report and its pictures, either of which may be null.
  std::string (*make_page)(const Report&, const HeatMap*, const CallTree*) = nullptr;
  std::size_t most_page_rows = 0;

  [[nodiscard]] bool is_text() const { return layout == Layout::text; }
  [[nodiscard]] bool is_json() const { return layout == Layout::json; }
  [[nodiscard]] bool is_rows() const { return layout == Layout::rows; }
  [[nodiscard]] bool is_page() const { return layout == Layout::page; }
};

// Prints `rows` in a format of rows. `add_members(writer, row)` adds the same members for any row.
// `blank` gives the heading its keys; without one, the rows continue an earlier table.
template <typename Row, typename AddMembers>
void print_rows(const Format& format, Output& output, const std::vector<Row>& rows,
                const std::type_identity_t<std::optional<Row>>& blank, AddMembers add_members) {
  struct Heading final : MemberWriter {
    void add(std::string_view key, const Cell& /*cell*/) override { keys.push_back(key); }
    std::vector<std::string_view> keys;
  };
  const auto writer = format.make_row_writer(output.text());
  if (blank) {
    Heading heading;
    add_members(heading, *blank);
    writer->add_heading(heading.keys);
  }
  for (const Row& row : rows) {
    add_members(*writer, row);
    writer->end_row();
    output.flush_if_large();
  }
}

}  // namespace addrtop
