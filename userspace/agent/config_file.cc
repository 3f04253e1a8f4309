#include "agent/config_file.h"

#include <fmt/format.h>
#include <ini.h>

#include <algorithm>
#include <optional>

#include "model/error.h"
#include "model/text.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t longest_shown_key = 60;

Error bad_line(std::size_t line, std::string_view cause, std::string fix) {
  return usage_error(fmt::format("line {}: {}", line, cause), std::move(fix));
}

// Text from a web page or a word processor can look right, and would name another file or user.
void refuse_lookalikes(std::string_view text, std::size_t line) {
  if (text.starts_with("“") || text.starts_with("‘") || text.starts_with("„"))
    throw bad_line(line, "the quotes are typographic ones", "write \" or '");
  for (const std::string_view blank : {"\u00a0", "\u200b", "\ufeff"}) {
    if (text.starts_with(blank) || text.ends_with(blank))
      throw bad_line(line, "there is a no-break or zero-width space", "type the line anew");
  }
}

// A line's key and value as written; nothing for a comment or a blank line.
std::optional<ConfigEntry> split_line(const std::string& text, std::size_t line) {
  // By default inih would cut a line at 200 bytes, and at a comment sign inside quotes.
  ini_use_stack = ini_allow_inline_comments = false;
  ini_max_line = ini_initial_alloc = static_cast<int>(text.size()) + 3;
  std::optional<ConfigEntry> entry;
  const auto keep = [](void* to, const char* /*section*/, const char* key, const char* value) {
    *static_cast<std::optional<ConfigEntry>*>(to) = {0, key, value};
    return 1;
  };
  if (ini_parse_string(text.c_str(), keep, &entry) != 0 || trim(text).starts_with('[')) {
    refuse_lookalikes(trim(text), line);
    throw bad_line(line, "there is no '='", "write key = value, or start a comment with #");
  }
  return entry;
}

std::string known_key(std::string_view written, std::span<const std::string> keys,
                      std::size_t line) {
  refuse_lookalikes(written, line);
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

// A value without its quotes, and without the comment after it.
std::string_view bare_value(std::string_view text, std::size_t line) {
  if (text.starts_with('"') || text.starts_with('\'')) {
    const std::size_t end = text.find(text[0], 1);
    if (end == std::string_view::npos)
      throw bad_line(line, "a quote is not closed", "close it on the same line");
    const std::string_view rest = trim(text.substr(end + 1));
    if (!rest.empty() && rest[0] != '#' && rest[0] != ';') {
      throw bad_line(line, "text follows the closing quote",
                     "quote the whole value, with the kind of quote that it does not contain");
    }
    return text.substr(1, end - 1);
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
      text = trim(text.substr(0, at));
    }
  }
  refuse_lookalikes(text, line);
  return text;
}

}  // namespace

std::vector<ConfigEntry> parse_config(std::string_view text, std::span<const std::string> keys) {
  if (const std::size_t nul = text.find('\0'); nul != std::string_view::npos) {
    throw bad_line(static_cast<std::size_t>(std::ranges::count(text.substr(0, nul), '\n')) + 1,
                   "there is a NUL byte, as in UTF-16", "save the file as UTF-8");
  }
  std::vector<ConfigEntry> entries;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const auto written = split_line(std::string(text.substr(0, end)), number);
    text.remove_prefix(end);
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    if (!written) continue;
    std::string key = known_key(written->key, keys, number);
    const std::string_view value = bare_value(written->value, number);
    if (value.empty())
      throw bad_line(number, key + " has no value", "give one, or remove the line");
    entries.push_back({number, std::move(key), std::string(value)});
  }
  return entries;
}

}  // namespace addrtop::agent
