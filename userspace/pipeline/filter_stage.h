#pragma once

#include "filter/filter.h"
#include "model/sink.h"

namespace addrtop {

// Applies a filter in userspace, and moves what it drops from `kept` to `filtered`.
class FilterStage final : public Stage {
 public:
  // Without a `start_time`, that of the first sample stands in.
  FilterStage(const Filter& filter, const ProcessTable& processes, std::optional<u64> start_time,
              Sink& next)
      : Stage(next), filter_(filter), processes_(processes), start_time_(start_time) {}

  void on_samples(SampleBatch batch) override {
    kept_.clear();
    for (const Sample* sample : batch) {
      if (!start_time_) start_time_ = sample->time;
      if (filter_.keeps(*sample, processes_, *start_time_)) {
        kept_.push_back(sample);
        continue;
      }
      dropped_.filtered += count_of(*sample);
      dropped_.filtered_latency_sum += latency_sum_of(*sample);
      dropped_.filtered_latency_max = std::max(dropped_.filtered_latency_max, sample->latency);
    }
    if (!kept_.empty()) Stage::on_samples(kept_);
  }

  void on_checkpoint(const Checkpoint& checkpoint) override {
    Stage::on_checkpoint({adjusted(checkpoint.totals), checkpoint.settled_time});
  }

  void on_end(const Outcome& outcome) override {
    Stage::on_end({adjusted(outcome.totals), outcome.complete, outcome.warnings});
  }

 private:
  [[nodiscard]] Totals adjusted(Totals totals) const {
    totals.kept -= dropped_.filtered;
    return totals += dropped_;
  }

  const Filter& filter_;
  const ProcessTable& processes_;
  std::optional<u64> start_time_;
  std::vector<const Sample*> kept_;
  Totals dropped_;
};

}  // namespace addrtop
