#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace addrtop {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
inline std::string_view file_name_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}
template <typename Texts = std::initializer_list<std::string_view>>
bool starts_with_any(std::string_view text, const Texts& starts) {
  return std::ranges::any_of(starts,
                             [text](std::string_view start) { return text.starts_with(start); });
}
std::string to_hex(std::string_view bytes);
// How many bytes must be inserted, removed or replaced to turn one text into the other.
std::size_t edit_distance(std::string_view from, std::string_view to);

// The pieces between any of the separators, without the empty ones.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separators);
// The items of a list as people type it: commas, spaces or both between them.
std::vector<std::string_view> split_list(std::string_view list);

struct CodePoint {
  char32_t value;
  std::size_t length;
  bool valid;  // if not, `value` is the one byte that is no UTF-8
};

// Decodes the start of `text`, which is not empty, as UTF-8 whatever the locale is.
CodePoint first_code_point(std::string_view text);
std::size_t count_code_points(std::string_view text);

// Names come from other people's processes and files. The functions below keep them text.

// In printable text, control characters, direction overrides and stray bytes become \xNN.
void append_printable(std::string& out, std::string_view text);
std::string printable(std::string_view text);
// A JSON string has its quotes, and stray bytes in it become U+FFFD.
void append_json_string(std::string& out, std::string_view text);
// A CSV cell is printable, quoted where needed, and never a spreadsheet formula.
void append_csv_text(std::string& out, std::string_view text);

}  // namespace addrtop
