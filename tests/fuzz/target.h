#pragma once

#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/error.h"
#include "rings/unique_fd.h"

namespace fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  void (*run)(std::string_view input);
  Seeds (*make_seeds)();
  std::size_t longest_input;
  unsigned brief_runs;  // what takes a few seconds
};

Target recording_target();
Target perf_data_target();
Target spe_target();
Target filter_target();
Target events_target();
Target config_target();
Target values_target();
Target names_target();
Target recipes_target();
Target code_file_target();
Target perf_map_target();
Target marks_target();

// Ends the run as a crash would, unless `holds`.
void require(bool holds, std::string_view invariant);

// Whether `action` ran through. It may refuse, but only with an Error that has a cause and a fix.
bool is_accepted(const std::function<void()>& action);

// No control characters but line ends, and no stray bytes.
bool is_plain_text(std::string_view text);

addrtop::rings::UniqueFd memory_file(std::string_view bytes);
std::string path_of(const addrtop::rings::UniqueFd& file);

// From the front of `input`, with zeros for what is missing.
template <typename T>
T take(std::string_view& input) {
  T value{};  // NOLINT(bugprone-invalid-enum-default-initialization): any value may come
  input.remove_prefix(input.copy(reinterpret_cast<char*>(&value), sizeof value));
  return value;
}

}  // namespace fuzz
