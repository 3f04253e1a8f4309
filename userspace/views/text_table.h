#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace addrtop {

// At most `width` code points, which is 8 or more. A path loses its folders first, a C++ name its
// template arguments and parameters, and then the middle goes.
std::string shorten_name(std::string_view name, std::size_t width);

// How a column is laid out. A name column's cells are shortened to fit the screen, and a spare
// column is shown only if everything fits.
enum class Column { left, right, name, spare };

// Columns as wide as their widest cell, unless the screen is too narrow for that.
class TextTable {
 public:
  void add_columns(Column kind, std::initializer_list<std::string_view> headings);

  // Cells fill the columns from left to right, then the next row. `text` is already printable.
  void add_cell(std::string text) { cells_.push_back(std::move(text)); }
  void add_blanks(std::size_t cells) { cells_.resize(cells_.size() + cells); }
  // A cell of a name column, as with_member() makes it. Both texts are already printable.
  void add_member(std::string object, std::string member);
  // Adds a cell with any text; an empty one is a dash.
  void add_name(std::string_view name);
  void append_to(std::string& out) const;

 private:
  // npos for a column that is left out.
  [[nodiscard]] std::vector<std::size_t> fitted_widths() const;

  std::vector<Column> kinds_;
  std::vector<std::string> cells_;
  std::map<std::size_t, std::pair<std::string, std::string>> members_;  // by cell, with the objects
};

// Makes `text` printable, and wraps it at the width of the screen.
void append_paragraph(std::string& out, std::string_view text);

// `fraction` of `width` columns; in eighths of one where the locale is UTF-8.
std::string share_bar(double fraction, std::size_t width);

std::string upper_case(std::string_view text);

}  // namespace addrtop
