#pragma once

#include <span>
#include <string>
#include <vector>

// Text laid out in columns, apart from the terminal that shows it. It follows the locale: whatever
// that cannot show becomes \xNN, and bars are made of ASCII.
namespace addrtop::top {

enum class Style {
  plain,
  faint,
  strong,
  heading,
  selected,
  bar,
  trend,
  alarm,
  cold,
  mild,
  warm,
  hot
};

struct Size {
  std::size_t columns = 0;
  std::size_t rows = 0;
};

// Takes the character set from the environment. Call it before any thread starts.
void adopt_locale();

// The columns that `text` takes once it is printable.
std::size_t columns_of(std::string_view text);

class Line {
 public:
  struct Span {
    std::string text;
    Style style;
  };

  Line() = default;
  explicit Line(std::string_view text, Style style = Style::plain) { add(text, style); }

  // A text may hold any bytes. A cell is shortened or padded to `width`, and a space follows it.
  Line& add(std::string_view text, Style style = Style::plain);
  Line& add_cell(std::string_view text, std::size_t width, Style style = Style::plain);
  Line& add_right(std::string_view text, std::size_t width, Style style = Style::plain);

  Line& pad_to(std::size_t width);
  Line& clip(std::size_t width);
  // Puts `text` at the right edge, at the cost of what is there.
  Line& end_with(std::string_view text, std::size_t width, Style style);
  Line& restyle(Style style);

  [[nodiscard]] std::span<const Span> spans() const { return spans_; }
  [[nodiscard]] std::size_t width() const { return width_; }

 private:
  std::vector<Span> spans_;
  std::size_t width_ = 0;
};

using Lines = std::vector<Line>;

void add_wrapped(Lines& lines, std::string_view text, std::size_t width,
                 Style style = Style::plain);
std::string plain_text(const Lines& lines);

std::string bar_of(double fraction, std::size_t width);
// Draws one column for each value, scaled to the largest.
std::string sparkline(std::span<const double> values);
// Adds a cell of the heat map, with a grade from 0 for cold to 3 for hot.
void add_heat(Line& line, std::size_t grade);

}  // namespace addrtop::top
