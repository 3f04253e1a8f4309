#pragma once

#include <atomic>

#include "pipeline/filter_stage.h"
#include "top/setup.h"
#include "views/wall_clock.h"

namespace addrtop::top {

struct Interval {
  u64 start = 0;    // on the samples' clock
  u64 length = 0;   // the last one's may differ from the others'
  u64 elapsed = 0;  // from the start of the first to the end of this one
  std::optional<u64> wall_start;
  Outcome outcome;  // with the totals of this interval alone
  Totals so_far;
  std::optional<double> own_cpu;  // a share of one core; only when live
};

class IntervalSink {
 public:
  virtual ~IntervalSink() = default;
  // Samples come in time order, with the process table kept in step.
  virtual void on_samples(SampleBatch batch) = 0;
  virtual void on_process_event(const ProcessEvent& /*event*/) {}
  // Comes several times in an interval of a live run.
  virtual void on_checkpoint() {}
  // An interval is told after its samples.
  virtual void on_interval(const Interval& interval) = 0;
  // Between two intervals: the ids and texts that the process table has given so far are void.
  virtual void on_names_forgotten() {}
};

// Cuts a run, which comes in time order, into intervals, and filters it. The filter comes last, so
// that what it drops is counted in the right interval.
class IntervalCutter final : public Sink {
 public:
  // `filter` is null if nothing is left to filter. It takes up `threshold` at each checkpoint,
  // unless that is null; 0 is none.
  IntervalCutter(const Setup& setup, const Filter* filter, const std::atomic<u64>* threshold,
                 const ProcessTable& processes, IntervalSink& sink);

  // The outcome of the whole run, once it has ended.
  [[nodiscard]] const Outcome& outcome() const { return kept_.outcome; }

 private:
  // What has passed the filter.
  struct Kept final : Sink {
    explicit Kept(IntervalSink& next) : sink(next) {}
    void on_samples(SampleBatch batch) override;
    void on_checkpoint(const Checkpoint& checkpoint) override {
      outcome.totals = checkpoint.totals;
    }
    void on_end(const Outcome& end) override { outcome = end; }

    IntervalSink& sink;
    u64 samples = 0;
    Outcome outcome;
  };

  // The totals of a live run are those of the present, and its samples are settled later.
  struct Reading {
    u64 time = now();
    u64 cpu_time = now(CLOCK_PROCESS_CPUTIME_ID);
    Totals totals{};
  };

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override { sink_.on_process_event(event); }
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

  void begin_at(u64 time);
  [[nodiscard]] u64 end() const;
  void advance_to(u64 time);
  void take_readings(u64 until);
  void close(u64 length);
  [[nodiscard]] Totals totals_so_far() const;
  Sink& next() { return filter_stage_ ? static_cast<Sink&>(*filter_stage_) : kept_; }

  const Setup& setup_;
  const std::atomic<u64>* threshold_;
  IntervalSink& sink_;
  Kept kept_;
  std::optional<Filter> filter_;
  std::optional<FilterStage> filter_stage_;

  std::optional<WallClock> wall_clock_;
  std::optional<u64> origin_;
  u64 start_ = 0;
  u64 latest_ = 0;
  Totals unfiltered_;
  Totals closed_;  // of all earlier intervals
  std::deque<Reading> readings_;
  Reading last_taken_;
  u64 clock_offset_ = setup_.info.start_time.value_or(0) - now();  // the samples' may be perf's own
  std::optional<double> own_cpu_;
};

}  // namespace addrtop::top
