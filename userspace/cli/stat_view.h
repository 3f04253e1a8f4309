#pragma once

#include <optional>
#include <string>
#include <vector>

#include "views/format.h"

namespace addrtop::cli {

struct StatRow {
  enum class Kind { total, level, ratio };

  std::string name;
  std::string unit{};
  Kind kind = Kind::total;
  std::optional<double> value{};
  std::optional<u64> count{};  // the same value, where it is a whole number
  double measured = 0;         // the share of the time
  std::string why_absent{};    // where the host cannot count it at all
  bool is_asked = true;        // as opposed to a ratio that came with two counts
  bool is_user_only = false;
  bool is_system_wide = false;
};

// The counts of the whole run, or of one interval.
struct StatSnapshot {
  u64 end = 0;  // ns since the start
  u64 length = 0;
  bool may_miss_threads = false;
  std::vector<StatRow> rows{};
};

void print_stat(const StatSnapshot& snapshot, const Format& format, Output& output, bool is_first);

}  // namespace addrtop::cli
