#pragma once

#include "pipeline/filter_stage.h"
#include "pipeline/time_order.h"

namespace addrtop {

// The stages between a source and its sink: time order and a filter, each only where needed.
class SampleRoute {
 public:
  // `filter` is null if there is nothing left to filter.
  SampleRoute(const Filter* filter, bool sink_needs_order, ProcessTable& processes,
              std::optional<u64> start_time, Sink& sink)
      : entry_(&sink) {
    if (filter != nullptr) entry_ = &filter_.emplace(*filter, processes, start_time, *entry_);
    if (sink_needs_order || (filter != nullptr && filter->needs_order())) {
      entry_ = &order_.emplace(processes, *entry_);
    }
  }
  SampleRoute(const SampleRoute&) = delete;
  SampleRoute& operator=(const SampleRoute&) = delete;

  [[nodiscard]] Sink& entry() const { return *entry_; }

 private:
  std::optional<FilterStage> filter_;
  std::optional<TimeOrder> order_;
  Sink* entry_;
};

}  // namespace addrtop
