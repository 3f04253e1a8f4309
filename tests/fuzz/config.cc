#include <algorithm>

#include "agent/config_file.h"
#include "fuzz/target.h"

namespace fuzz {
namespace {

using addrtop::agent::ConfigEntry;
using addrtop::agent::parse_config;

void run_config(std::string_view input) {
  static const std::vector<std::string> keys{"listen", "min-latency", "filter", "all-cpus"};
  std::vector<ConfigEntry> entries;
  if (!is_accepted([&] { entries = parse_config(input, keys); })) return;

  std::size_t line = 0;
  for (const ConfigEntry& entry : entries) {
    require(entry.line > std::exchange(line, entry.line), "a line has at most one entry");
    require(std::ranges::count(keys, entry.key) == 1, "a key is a known one");
    require(!entry.value.empty() &&
                entry.value.find_first_of(std::string("\r\n\0", 3)) == std::string::npos,
            "a value is one line of text");
    if (entry.value.find('"') != std::string::npos) continue;
    require(parse_config(entry.key + " = \"" + entry.value + '"', keys) ==
                std::vector<ConfigEntry>{{1, entry.key, entry.value}},
            "a value in quotes reads back the same");
  }
}

Seeds config_seeds() {
  return {"# comment\nlisten = 127.0.0.1:9747 ; why\n\n--MIN_LATENCY: 100us\r\n",
          "\ufefffilter = comm == \"a # b\" # c\rall-cpus = 'yes'\n", "listen\u00a0= “:1”\n[a]\n"};
}

}  // namespace

Target config_target() { return {run_config, config_seeds, 1024, 10'000}; }

}  // namespace fuzz
