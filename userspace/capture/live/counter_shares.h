#pragma once

#include <map>
#include <memory>

#include "capture/bpf/weight_factors.h"
#include "events/perf_event.h"
#include "sources/source_plan.h"
#include "system/target.h"

namespace addrtop {

// Where more events want a counter than a CPU has, as when two runs use IBS, the kernel lets them
// take turns. This finds out what part of the time ours have had, and how to scale the weights.
class CounterShares {
 public:
  // The first three must outlive this.
  CounterShares(const SourcePlan& plan, const Target& target, const OpenEvents& open_events,
                bool has_budget);

  // Has an event of the plan keep the times that measure() reads, if it takes a counter.
  void prepare(EventSpec& event) const;
  // Each reading interrupts a CPU, so this reads only when that is due, or at the run's end.
  void measure(bool is_at_end);
  // Null while the events have their counters all the time.
  [[nodiscard]] const std::shared_ptr<const WeightFactors>& factors() const { return factors_; }
  // Nothing if the events never had to wait.
  [[nodiscard]] std::optional<std::string> warning() const;

 private:
  struct Times {
    u64 enabled = 0;
    u64 running = 0;
  };
  // One event on one CPU, on all CPUs, or the sum of all events.
  struct Account {
    u64 running = 0;  // up to the end of the last period
    u64 waiting = 0;
    double factor = 1;
    bool is_starved = false;  // it has had no turn since, so there is nothing to scale

    void close_period(const Times& times);
  };
  using Place = WeightFactors::Place;

  static constexpr int anywhere = WeightFactors::anywhere;

  [[nodiscard]] std::map<Place, Times> read_times() const;

  const SourcePlan& plan_;
  const Target& target_;
  const OpenEvents& open_events_;
  bool has_budget_;
  std::map<Place, Account> accounts_;
  Account overall_;
  std::shared_ptr<const WeightFactors> factors_;
  bool has_scaled_ = false;
  bool has_starved_ = false;
  u64 next_reading_ = 0;
};

}  // namespace addrtop
