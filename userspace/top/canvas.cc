#include "top/canvas.h"

#include <fmt/format.h>
#include <langinfo.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cmath>
#include <cwchar>

#include "model/text.h"
#include "views/text_table.h"

namespace addrtop::top {
namespace {

bool has_unicode() { return std::string_view(::nl_langinfo(CODESET)) == "UTF-8"; }

// Negative for what cannot be shown.
int columns_of_point(char32_t value) {
  if (value < 0x80) return 1;
  return has_unicode() ? ::wcwidth(static_cast<wchar_t>(value)) : -1;
}

// As much of `text` as fits in `room`, which it uses up.
std::string showable(std::string_view text, std::size_t& room) {
  const std::string whole = printable(text);
  std::string shown;
  for (std::string_view rest = whole; !rest.empty();) {
    const CodePoint point = first_code_point(rest);
    const std::string_view bytes = rest.substr(0, point.length);
    const int columns = columns_of_point(point.value);
    const std::size_t needed = columns < 0 ? 4 * bytes.size() : static_cast<std::size_t>(columns);
    if (needed > room) break;
    room -= needed;
    rest.remove_prefix(bytes.size());
    if (columns >= 0) {
      shown += bytes;
      continue;
    }
    for (const char byte : bytes)
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return shown;
}

std::string fitted(std::string_view name, std::size_t width) {
  constexpr std::size_t shortest = 8;  // that shorten_name() takes
  std::size_t room = std::string::npos;
  const std::string whole = showable(name, room);
  std::string text = whole;
  for (std::size_t points = width; points > shortest && columns_of(text) > width; --points)
    text = shorten_name(whole, points);
  return showable(text, width);
}

}  // namespace

void adopt_locale() { static_cast<void>(std::setlocale(LC_CTYPE, "")); }

std::size_t columns_of(std::string_view text) { return Line(text).width(); }

Line& Line::add(std::string_view text, Style style) {
  std::size_t room = std::string::npos;
  const std::string shown = showable(text, room);
  width_ += std::string::npos - room;
  if (spans_.empty() || spans_.back().style != style) spans_.push_back({{}, style});
  spans_.back().text += shown;
  return *this;
}

Line& Line::add_cell(std::string_view text, std::size_t width, Style style) {
  const std::size_t end = width_ + width + 1;
  return add(fitted(text, width), style).pad_to(end);
}

Line& Line::add_right(std::string_view text, std::size_t width, Style style) {
  return pad_to(width_ + width - std::min(width, columns_of(text))).add(text, style).add(" ");
}

Line& Line::pad_to(std::size_t width) {
  return width > width_ ? add(std::string(width - width_, ' ')) : *this;
}

Line& Line::clip(std::size_t width) {
  if (width_ <= width) return *this;
  std::size_t room = width;
  for (auto span = spans_.begin(); span != spans_.end(); ++span) {
    const std::size_t bytes = span->text.size();
    span->text = showable(span->text, room);
    if (span->text.size() == bytes) continue;
    spans_.erase(span + 1, spans_.end());
    break;
  }
  width_ = width - room;
  return *this;
}

Line& Line::end_with(std::string_view text, std::size_t width, Style style) {
  const std::size_t start = width - std::min(width, columns_of(text));
  return clip(start - std::min<std::size_t>(start, 1)).pad_to(start).add(text, style);
}

Line& Line::restyle(Style style) {
  for (Span& span : spans_) span.style = style;
  return *this;
}

void add_wrapped(Lines& lines, std::string_view text, std::size_t width, Style style) {
  lines.emplace_back();
  for (const std::string_view word : split_at(text, " ")) {
    if (lines.back().width() != 0) {
      lines.back().width() + 1 + columns_of(word) > width ? lines.emplace_back("  ")
                                                          : lines.back().add(" ", style);
    }
    lines.back().add(word, style);
  }
}

std::string plain_text(const Lines& lines) {
  std::string text;
  for (const Line& line : lines) {
    for (const Line::Span& span : line.spans()) text += span.text;
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string bar_of(double fraction, std::size_t width) {
  constexpr std::array parts{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<std::size_t>(
      std::lround(std::clamp(fraction, 0.0, 1.0) * 8 * static_cast<double>(width)));
  std::string bar;
  if (!has_unicode()) return bar.append((eighths + 4) / 8, '#');
  for (std::size_t full = eighths / 8; full != 0; --full) bar += "█";
  return bar + parts.at(eighths % 8);
}

std::string sparkline(std::span<const double> values) {
  // Without the full block, which would run into the row above.
  constexpr std::array blocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇"};
  constexpr std::array letters{" ", "_", ".", "-", "-", "=", "=", "*"};
  const double largest = std::ranges::max(values);
  std::string line;
  for (const double value : values) {
    const auto step = value > 0 ? std::max(1L, std::lround(7 * value / largest)) : 0;
    line += (has_unicode() ? blocks : letters).at(static_cast<std::size_t>(step));
  }
  return line;
}

void add_heat(Line& line, std::size_t grade) {
  constexpr std::array shades{"░", "▒", "▓", "█"};
  constexpr std::array letters{".", "+", "*", "#"};
  constexpr std::array styles{Style::cold, Style::mild, Style::warm, Style::hot};
  line.add((has_unicode() ? shades : letters).at(grade), styles.at(grade));
}

}  // namespace addrtop::top
