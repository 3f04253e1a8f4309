#pragma once

#include "analysis/tally.h"
#include "model/run.h"

namespace addrtop::top {

// What stays the same for a whole run of top.
struct Setup {
  enum class Origin { live, replay, file };

  Origin origin = Origin::live;
  RunInfo info;  // `aggregated` only for a file that holds counts
  std::string subject;
  Grouping grouping;  // its interval is that of a snapshot
  SortBy sort = SortBy::samples;
  std::optional<std::size_t> top;
  std::optional<u64> duration;
  std::optional<u64> kernel_row_span;  // where the kernel counts: the longest time that a row spans

  [[nodiscard]] bool has_latency() const { return info.latency_unit != LatencyUnit::none; }
  [[nodiscard]] bool can_tell(Field field) const {
    return !info.aggregated || info.aggregated->can_answer(field, grouping);
  }
};

}  // namespace addrtop::top
