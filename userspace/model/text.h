#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace addrtop {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::string to_hex(std::string_view bytes);

// The pieces between any of the separators, without the empty ones.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separators);
// The items of a list as people type it: commas, spaces or both between them.
std::vector<std::string_view> split_list(std::string_view list);

struct CodePoint {
  char32_t value;
  std::size_t length;
  bool valid;  // if not, `value` is the one byte that is no UTF-8
};

// `text` is not empty.
CodePoint first_code_point(std::string_view text);
std::size_t count_code_points(std::string_view text);

// Names come from other people's processes and files. These keep them text.

// Control characters, direction overrides and stray bytes become \xNN.
void append_printable(std::string& out, std::string_view text);
std::string printable(std::string_view text);
// With quotes. Stray bytes become U+FFFD.
void append_json_string(std::string& out, std::string_view text);
// Printable, quoted where needed, and never a spreadsheet formula.
void append_csv_text(std::string& out, std::string_view text);

}  // namespace addrtop
