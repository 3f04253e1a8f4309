#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace addrtop::agent {

struct ConfigEntry {
  std::size_t line;
  std::string key;  // one of the keys that parse_config() was given
  std::string value;

  bool operator==(const ConfigEntry&) const = default;
};

// Reads UTF-8 lines of `key = value`. Throws a usage error whose cause begins with "line N".
std::vector<ConfigEntry> parse_config(std::string_view text, std::span<const std::string> keys);

}  // namespace addrtop::agent
