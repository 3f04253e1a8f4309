#pragma once

#include <random>

#include "capture/budget/alarm.h"
#include "capture/budget/governor.h"
#include "capture/budget/thinning.h"
#include "capture/delivery/delivery.h"

namespace addrtop {

// Lengthens the periods of clocks, whose cost is known beforehand, to fit the budget.
void slow_clocks(std::span<EventSpec> events, const Budget& budget, u64 hit_cost);

// Keeps one capture within its part of a budget. Where the events would cost more, it cuts time
// into rounds of N slices, and runs them in one slice of each, chosen at random, at N times the
// weight. Unlike a new period that reaches inherited events, and it needs no privilege.
//
// Random slices often miss a program that faults in bursts. Where ledgers give the weights, an
// empty slice is therefore followed by an extra one, at a random delay after the next burst begins.
class Slicer {
 public:
  // How the slicer reaches its channel.
  struct Controls {
    std::function<void(bool on)> switch_events;
    std::function<void(const at_slice&)> announce;
    std::function<Hits()> hits;
    std::function<u64()> target_time;
    std::function<double()> standing_cost;  // in CPUs: what the running events cost without any hit
    std::function<void()>
        tell_next_hit;           // has the target's next hit wake us; empty without ledgers
    bool counts_time = false;    // its rate is the same however much the target is held up
    bool has_own_clock = false;  // a slice then lasts until the events stop
  };

  Slicer(Budget& budget, u64 hit_cost, Controls controls);
  Slicer(const Slicer&) = delete;
  Slicer& operator=(const Slicer&) = delete;
  ~Slicer();

  // A timer on CPUs needs no slices, and none of their waking: with `stretch`, the slicer
  // multiplies
  // its period instead.
  void start(rings::IoLoop& loop, std::uint32_t tag, std::function<void(double factor)> stretch);
  // Pauses or resumes the events. Call it after each drain, and last: a slice should not begin
  // while we hold a CPU.
  void step();
  // A target can outrun a drain, which then keeps step() waiting for ever longer. So call these two
  // now and then during a long one. The first ends a run without pauses once the savings are spent.
  void end_run_in_debt();
  // The second stops events that have outlasted their slice, and says whether it did. Drain what is
  // left before the next step(), which closes the slice's accounts.
  bool brake();
  // How long the events have run so far.
  [[nodiscard]] u64 running_ns() const {
    return started_at_ == 0 ? 0 : (is_enabled_ ? now() : paused_at_) - started_at_ - paused_ns_;
  }
  [[nodiscard]] bool has_paused() const { return paused_at_ != 0; }
  // Nothing if the events have run without pauses since the last call.
  [[nodiscard]] std::optional<Thinning> take_thinning() {
    const auto since = std::exchange(untold_thinning_since_, thinning_since_);
    if (!since) return {};
    return Thinning{thinning_since_.value_or(*since), length_ * weight_};
  }

  // Closes the accounts, and says what it did.
  std::string finish();
  // The faults that had to be left when the events stopped.
  [[nodiscard]] u64 unfinished_faults() const { return unfinished_faults_; }

 private:
  void count_hits();
  void note_demand(u64 length, u64 time);
  [[nodiscard]] u64 fitting_weight() const;
  void watch_whole_run(u64 time);
  void end_whole_run();
  void fit_stretch(u64 time);
  void end_slice(u64 time);
  void plan_round();
  void await_faults(u64 time);
  bool awaits_burst(u64 time);
  void begin_slice(bool is_extra);
  void end_extra_slice(u64 time);
  void switch_events(bool enabled);

  Budget& budget_;
  std::shared_ptr<Budget::Governor> governor_;
  u64 hit_cost_;
  Controls controls_;
  Budget::Governor::Claim claim_;
  Alarm alarm_;
  std::minstd_rand random_{static_cast<u32>(now())};

  at_slice slice_{.enabled_at = 0, .start = 0, .end = AT_NEVER, .weight = 1, .hit_cost = 0};
  bool is_enabled_ = true;
  bool is_in_slice_ = true;
  bool should_enable_again_ = false;
  std::optional<u64> braked_at_;  // set until step() has taken note
  u64 length_ = 0;                // of this slice, or of the next in a pause
  u64 weight_ = 1;                // likewise
  u64 round_start_ = 0;
  u64 next_start_ = 0;
  u64 counted_at_ = 0;

  bool is_awaiting_burst_ = false;
  bool is_extra_ = false;
  u64 extra_start_ = end_of_time;
  u64 longest_delay_ = 1'000'000;  // of an extra slice; it settles a little above a burst's length
  std::function<void(double)> stretch_;
  double stretch_factor_ = 1;
  Hits hits_;
  u64 in_target_before_ = 0;  // as this slice, or the wait for a burst, began
  u64 unnoted_cost_ = 0;
  u64 unnoted_hits_ = 0;  // only a stretched timer goes by them
  u64 noted_at_ = 0;
  double usual_demand_ = 0;
  double switch_cost_ = 0;
  double switching_time_ = 0;    // what it takes to switch the events of all CPUs, on or off
  double waking_cost_ = 30'000;  // of the sleep through a slice, and the drain after it
  u64 own_time_at_start_ = 0;    // this thread's CPU time as the slice began
  double patience_ = 1;          // lengthens the rounds while faults outlast them
  u64 unfinished_faults_ = 0;
  u64 abandoned_ = 0;  // the unfinished faults, and any that were left from a time without pauses
  u64 slices_with_hits_ = 0;
  u64 started_at_ = 0;
  u64 paused_ns_ = 0;
  u64 paused_at_ = 0;
  std::optional<u64> untold_thinning_since_;
  std::optional<u64> thinning_since_;
};

}  // namespace addrtop
