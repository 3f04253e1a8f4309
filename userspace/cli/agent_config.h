#pragma once

#include "cli/flags.h"

namespace addrtop::cli {

// A flag's long name without its dashes, and its value.
using Setting = std::pair<std::string, std::string>;

std::string key_of(const Flag& flag);

// Applies the file's settings through `groups`, and adds them to `given`. A setting that a flag in
// `given` overrides is still checked, by `spare`: the same groups, but with their effect dropped.
void apply_config(const std::string& path, const std::vector<FlagGroup>& groups,
                  const std::vector<FlagGroup>& spare, Options& options,
                  std::vector<Setting>& given);

}  // namespace addrtop::cli
