#include "cli/agent_config.h"

#include <fstream>
#include <set>

#include "agent/config_file.h"
#include "cli/flag_values.h"

namespace addrtop::cli {
namespace {

std::string read_config(const std::string& path) {
  constexpr std::streamsize largest = 1 << 18;
  std::string text(largest, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(text.data(), largest);
  if (!file.eof()) {
    throw usage_error(fmt::format("cannot read {}: {}", path,
                                  file.gcount() == largest ? "it is too long" : errno_text(errno)),
                      "give --config a text file of key = value lines");
  }
  text.resize(static_cast<std::size_t>(file.gcount()));
  return text;
}

// A flag replaces all the keys that answer the same question.
std::string question_of(const std::string& key) {
  if (key == "pid" || key == "tid" || key == "uid" || key == "cgroup") return "all-cpus";
  return key == "freq" ? "count" : key;
}

std::map<std::string, const Flag*> by_key(const std::vector<FlagGroup>& groups) {
  std::map<std::string, const Flag*> flags;
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) flags[key_of(flag)] = &flag;
  }
  return flags;
}

bool is_on(Text value) {
  return choice<bool>(value, {{"true", true},
                              {"false", false},
                              {"yes", true},
                              {"no", false},
                              {"on", true},
                              {"off", false},
                              {"1", true},
                              {"0", false}});
}

}  // namespace

std::string key_of(const Flag& flag) { return flag.names.substr(flag.names.find("--") + 2); }

void apply_config(const std::string& path, const std::vector<FlagGroup>& groups,
                  const std::vector<FlagGroup>& spare, Options& options,
                  std::vector<Setting>& given) {
  const std::string text = read_config(path);
  const auto flags = by_key(groups);
  const auto spare_flags = by_key(spare);
  std::vector<std::string> keys;
  keys.reserve(flags.size());
  for (const auto& entry : flags) keys.push_back(entry.first);
  std::set<std::string> answered;
  for (const Setting& setting : given) answered.insert(question_of(setting.first));

  std::map<std::string, std::size_t> first_lines;
  std::string place;
  Options dropped;
  try {
    for (const auto& [line, key, value] : agent::parse_config(text, keys)) {
      place = fmt::format("line {}: {}: ", line, key);
      const auto [first, is_new] = first_lines.emplace(key, line);
      if (!is_new && key != "event" && key != "watch" && key != "filter")
        throw usage_error(fmt::format("line {} sets it too", first->second), "keep one of them");
      const bool yields = answered.contains(question_of(key));
      const Flag& flag = *(yields ? spare_flags : flags).at(key);
      if (flag.value_name.empty() && !is_on(value)) continue;
      flag.apply(yields ? dropped : options, value);
      if (!yields) given.emplace_back(key, value);
    }
  } catch (const Error& error) {
    throw usage_error(fmt::format("{}, {}{}", path, place, error.what()), error.fix())
        .with_excerpt(error.excerpt());
  }
}

}  // namespace addrtop::cli
