#pragma once

#include <string>
#include <vector>

namespace addrtop {

// Columns as wide as their widest cell. Cells are already printable.
class TextTable {
 public:
  enum class Align { left, right };

  void add_column(std::string heading, Align align);
  // Cells fill the columns from left to right, then the next row.
  void add_cell(std::string text) { cells_.push_back(std::move(text)); }
  void append_to(std::string& out) const;

 private:
  std::vector<Align> aligns_;
  std::vector<std::string> cells_;
};

// `fraction` of `width` columns; in eighths of one where the locale is UTF-8.
std::string share_bar(double fraction, std::size_t width);

std::string upper_case(std::string_view text);

}  // namespace addrtop
