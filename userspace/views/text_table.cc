#include "views/text_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "model/text.h"

namespace addrtop {
namespace {

bool locale_is_utf8() {
  for (const char* variable : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const char* value = ::secure_getenv(variable);
    if (value != nullptr && *value != '\0')
      return lower_case(value).find("utf") != std::string::npos;
  }
  return false;
}

}  // namespace

void TextTable::add_column(std::string heading, Align align) {
  aligns_.push_back(align);
  cells_.push_back(std::move(heading));
}

void TextTable::append_to(std::string& out) const {
  const std::size_t columns = aligns_.size();
  std::vector<std::size_t> widths(columns);
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    widths[i % columns] = std::max(widths[i % columns], count_code_points(cells_[i]));
  }
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    const std::size_t column = i % columns;
    const std::size_t padding = widths[column] - count_code_points(cells_[i]);
    if (aligns_[column] == Align::right) out.append(padding, ' ');
    out += cells_[i];
    if (aligns_[column] == Align::left) out.append(padding, ' ');
    out += "  ";
    if (column + 1 == columns) out.erase(out.find_last_not_of(' ') + 1) += '\n';
  }
}

std::string share_bar(double fraction, std::size_t width) {
  static const bool unicode = locale_is_utf8();
  const auto eighths = static_cast<std::size_t>(
      std::lround(std::clamp(fraction, 0.0, 1.0) * 8 * static_cast<double>(width)));
  std::string bar;
  if (!unicode) return bar.append((eighths + 4) / 8, '#');
  constexpr std::array parts{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  for (std::size_t full = eighths / 8; full != 0; --full) bar += "█";
  return bar + parts.at(eighths % 8);
}

std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& letter : upper)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return upper;
}

}  // namespace addrtop
