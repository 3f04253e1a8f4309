#include "agent/config_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "model/error.h"
#include "model/text.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t longest_shown_key = 60;

Error bad_line(std::size_t line, std::string_view cause, std::string fix) {
  return usage_error(fmt::format("line {}: {}", line, cause), std::move(fix));
}

// Text that was pasted from a web page has no-break spaces, and joined files have inner BOMs.
std::string_view without_blanks(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    text = trim(text);
    for (const std::string_view blank : {"\xc2\xa0", "\xef\xbb\xbf", "\xe2\x80\x8b"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

// Windows saves "Unicode" as UTF-16.
std::string from_utf16(std::string_view bytes) {
  const std::size_t low = bytes[0] == '\xff' ? 0 : 1;
  std::string text;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    const auto byte = [&](std::size_t offset) { return static_cast<u_char>(bytes[at + offset]); };
    const unsigned unit = byte(low) | unsigned{byte(1 - low)} << 8;
    const unsigned trailing = unit < 0x80 ? 0 : unit < 0x800 ? 1 : 2;
    const unsigned lead = trailing == 0 ? 0 : trailing == 1 ? 0xc0 : 0xe0;
    text += static_cast<char>(lead | unit >> 6 * trailing);
    for (unsigned left = trailing; left-- != 0;)
      text += static_cast<char>(0x80 | (unit >> 6 * left & 0x3f));
  }
  return text;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

std::string known_key(std::string_view written, std::span<const std::string> keys,
                      std::size_t line) {
  written = written.substr(0, longest_shown_key);
  std::string key = lower_case(written.substr(written.starts_with("--") ? 2 : 0));
  std::ranges::replace(key, '_', '-');
  if (std::ranges::count(keys, key) != 0) return key;
  const auto nearest = std::ranges::min_element(
      keys, {}, [&key](const std::string& known) { return edit_distance(key, known); });
  throw bad_line(line, fmt::format("unknown key '{}'", written),
                 nearest == keys.end() ? "remove it"
                                       : fmt::format("the nearest is '{}'; 'addrtop agent --help' "
                                                     "lists them all, as flags",
                                                     *nearest));
}

std::string_view bare_value(std::string_view text, std::size_t line) {
  using Quotes = std::pair<std::string_view, std::string_view>;
  for (const auto& [opening, closing] : {Quotes{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}}) {
    if (!text.starts_with(opening)) continue;
    text.remove_prefix(opening.size());
    const std::size_t end = text.find(closing);
    if (end == std::string_view::npos)
      throw bad_line(line, "a quote is not closed", "close it on the same line");
    const std::string_view rest = without_blanks(text.substr(end + closing.size()));
    if (!rest.empty() && rest[0] != '#' && rest[0] != ';') {
      throw bad_line(line, "text follows the closing quote",
                     "quote the whole value, with the kind of quote that it does not contain");
    }
    return text.substr(0, end);
  }
  // A filter may have a quoted # of its own.
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quote != 0) {
      if (letter == quote) quote = 0;
    } else if ((letter == '"' || letter == '\'') && text.find(letter, at + 1) < text.size()) {
      quote = letter;
    } else if ((letter == '#' || letter == ';') &&
               (at == 0 || text[at - 1] == ' ' || text[at - 1] == '\t')) {
      return without_blanks(text.substr(0, at));
    }
  }
  return text;
}

}  // namespace

std::vector<ConfigEntry> parse_config(std::string_view text, std::span<const std::string> keys) {
  std::string decoded;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    text = decoded = from_utf16(text);
  std::vector<ConfigEntry> entries;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = without_blanks(text.substr(0, end));
    text.remove_prefix(end);
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    if (line.find('\0') != std::string_view::npos)
      throw bad_line(number, "this is not text", "save the file as UTF-8");
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;

    const std::size_t sign = line.find_first_of("=:");
    if (sign == std::string_view::npos)
      throw bad_line(number, "there is no '='", "write key = value, or start a comment with #");
    std::string key = known_key(without_blanks(line.substr(0, sign)), keys, number);
    const std::string_view value = bare_value(without_blanks(line.substr(sign + 1)), number);
    if (value.empty())
      throw bad_line(number, key + " has no value", "give one, or remove the line");
    entries.push_back({number, std::move(key), std::string(value)});
  }
  return entries;
}

}  // namespace addrtop::agent
