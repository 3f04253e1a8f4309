#include "cli/options.h"

namespace addrtop::cli {

Grouping grouping_for(const Options& options, Fields keys, const RunInfo& info) {
  Grouping grouping = info.aggregated.value_or(Grouping{});
  if (!info.aggregated && std::has_single_bit(info.host.line_size))
    grouping.line_size = info.host.line_size;
  grouping.keys = std::move(keys);
  grouping.bucket_size = options.bucket_size.value_or(grouping.bucket_size);
  grouping.interval = options.interval.value_or(grouping.interval);
  return grouping;
}

}  // namespace addrtop::cli
