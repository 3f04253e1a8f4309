#include "views/text_table.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "model/text.h"
#include "model/units.h"
#include "views/member_text.h"

namespace addrtop {
namespace {

// Empties each outermost pair. Brackets that do not pair up, as in operator<, leave it as it is.
std::string without_insides(std::string_view name, char opening, char closing) {
  std::string rest;
  std::size_t depth = 0;
  for (const char letter : name) {
    if (letter == closing && depth != 0) --depth;
    if (depth == 0) rest += letter;
    if (letter == opening) ++depth;
  }
  return depth == 0 ? rest : std::string(name);
}

std::size_t bytes_of_first(std::string_view text, std::size_t code_points) {
  std::size_t bytes = 0;
  for (; code_points != 0; --code_points) bytes += first_code_point(text.substr(bytes)).length;
  return bytes;
}

bool locale_is_utf8() {
  for (const char* variable : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const char* value = ::secure_getenv(variable);
    if (value != nullptr && *value != '\0')
      return lower_case(value).find("utf") != std::string::npos;
  }
  return false;
}

std::size_t screen_width() {
  const char* columns = ::secure_getenv("COLUMNS");
  if (const auto asked = parse_integer(columns != nullptr ? columns : ""); asked > 0U)
    return *asked;
  winsize window{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col != 0 ? window.ws_col
                                                                                : 100;
}

}  // namespace

std::string shorten_name(std::string_view name, std::size_t width) {
  std::string text(name);
  const auto fits = [&] { return count_code_points(text) <= width; };
  if (!fits() && text.starts_with('/')) text = file_name_of(name);
  if (!fits()) text = without_insides(text, '<', '>');
  // A static or an allocation site ends with its file in parentheses.
  if (!fits() && !text.starts_with("heap:") && !text.starts_with('(')) {
    const std::size_t file = text.ends_with(')') ? text.rfind(" (") : std::string::npos;
    const std::size_t end = std::min(file, text.size());
    text = without_insides(text.substr(0, end), '(', ')') + text.substr(end);
  }
  if (fits()) return text;
  const std::string_view gap = "...";
  const std::size_t head = (width - gap.size()) / 3;
  const std::size_t tail = width - gap.size() - head;
  return text.substr(0, bytes_of_first(text, head)).append(gap) +
         text.substr(bytes_of_first(text, count_code_points(text) - tail));
}

void TextTable::add_columns(Column kind, std::initializer_list<std::string_view> headings) {
  kinds_.insert(kinds_.end(), headings.size(), kind);
  cells_.insert(cells_.end(), headings.begin(), headings.end());
}

void TextTable::add_name(std::string_view name) { add_cell(name.empty() ? "-" : printable(name)); }

void TextTable::add_member(std::string object, std::string member) {
  add_cell(with_member(object, member));
  if (!member.empty()) members_[cells_.size() - 1] = {std::move(object), std::move(member)};
}

// A member is two names or more, so its column gets twice the room of another.
std::vector<std::size_t> TextTable::fitted_widths() const {
  const std::size_t shortest_name = members_.empty() ? 16 : 12;
  const std::size_t columns = kinds_.size();
  std::vector<std::size_t> names(columns, 1);
  for (const auto& entry : members_) names[entry.first % columns] = 2;
  std::vector<std::size_t> widths(columns);
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    widths[i % columns] = std::max(widths[i % columns], count_code_points(cells_[i]));
  }
  const std::size_t room = screen_width();
  std::size_t total = std::accumulate(widths.begin(), widths.end(), 2 * (columns - 1));
  for (std::size_t column = 0; column < columns && total > room; ++column) {
    if (kinds_[column] == Column::spare)
      total -= 2 + std::exchange(widths[column], std::string::npos);
  }
  // The first row is the finding, so its names are the last to be cut.
  for (const bool spares_first_row : {true, false}) {
    for (; total > room; --total) {
      std::optional<std::size_t> widest;
      for (std::size_t column = 0; column < columns; ++column) {
        const std::size_t first = spares_first_row && cells_.size() >= 2 * columns
                                      ? count_code_points(cells_[columns + column])
                                      : 0;
        if (kinds_[column] == Column::name &&
            widths[column] > std::max(shortest_name * names[column], first) &&
            (!widest || widths[column] * names[*widest] > widths[*widest] * names[column])) {
          widest = column;
        }
      }
      if (!widest) break;
      --widths[*widest];
    }
  }
  return widths;
}

void TextTable::append_to(std::string& out) const {
  const std::vector<std::size_t> widths = fitted_widths();
  std::string shortened;
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    const std::size_t column = i % widths.size();
    if (widths[column] != std::string::npos) {
      std::string_view text = cells_[i];
      if (const auto parts = members_.find(i); parts != members_.end())
        text = shortened = with_member(parts->second.first, parts->second.second, widths[column]);
      if (kinds_[column] == Column::name) text = shortened = shorten_name(text, widths[column]);
      const std::size_t padding = widths[column] - count_code_points(text);
      if (kinds_[column] == Column::right) out.append(padding, ' ');
      out += text;
      out.append(kinds_[column] == Column::right ? 2 : padding + 2, ' ');
    }
    if (column + 1 == widths.size()) out.erase(out.find_last_not_of(' ') + 1) += '\n';
  }
}

void append_paragraph(std::string& out, std::string_view text) {
  const std::string whole = printable(text);
  const std::size_t room = screen_width();
  const std::size_t indent = std::min(whole.find_first_not_of(' '), whole.size());
  out.append(indent, ' ');
  std::size_t used = indent;
  bool is_first = true;
  for (const std::string_view word : split_at(whole, " ")) {
    const std::size_t width = count_code_points(word);
    if (!std::exchange(is_first, false)) {
      const bool wraps = used + 1 + width > room;
      wraps ? out.append("\n").append(indent + 2, ' ') : out.append(" ");
      used = wraps ? indent + 2 : used + 1;
    }
    out += word;
    used += width;
  }
  out += '\n';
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
