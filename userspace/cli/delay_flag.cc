#include "cli/delay_flag.h"

#include "cli/flag_values.h"

namespace addrtop::cli {
namespace {

// As in perf, a bare number is ms.
std::optional<u64> parse_delay(std::string_view text) {
  const auto time = parse_time(trim(text));
  return within(time ? time : parse_time(std::string(trim(text)) + "ms"), 0);
}

// Only the last range may lack its end.
std::optional<std::vector<TimeRange>> parse_delay_ranges(std::string_view list) {
  std::vector<TimeRange> ranges;
  for (const std::string_view item : split_at(list, ",")) {
    const std::size_t dash = item.find('-');
    const auto start = parse_delay(item.substr(0, dash));
    std::optional<u64> end = end_of_time;
    if (dash != std::string_view::npos) end = parse_delay(item.substr(dash + 1));
    if (!start || !end || *end <= *start || (!ranges.empty() && *start < ranges.back().end))
      return {};
    ranges.push_back({*start, *end});
  }
  if (ranges.empty()) return {};
  return ranges;
}

}  // namespace

FlagGroup delayed_target_flags() {
  FlagGroup group = target_flags();
  group.flags.push_back(
      {"-D,--delay", "TIME", "Start sampling after this long, in ms or as in 2s; or in 1s-2s,5s-6s",
       [](Options& options, Text text) {
         options.sampled_ranges =
             require(parse_delay_ranges(text), text, "a delay",
                     "give ms or a time, such as 500 or 2s; or ranges in rising order, such as "
                     "10-20,30-40");
       }});
  return group;
}

}  // namespace addrtop::cli
