#include "capture/budget/slicer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/units.h"

namespace addrtop {
namespace {

constexpr u64 shortest_slice = 250'000;
constexpr double shortest_round = 10e6;
constexpr double longest_round = 1e9;
constexpr double most_weight = 4096;
constexpr u64 first_look = 1'000'000;
// From then on the checkpoints come often enough.
constexpr u64 last_early_look = 64'000'000;

}  // namespace

void slow_clocks(std::span<EventSpec> events, const Budget& budget, u64 hit_cost) {
  // The rest is for our own work, and for other sources.
  constexpr double part_for_clocks = 0.5;
  if (!is_limited(&budget)) return;
  const auto is_ticking = [](const EventSpec& event) {
    return is_clock(event.attr) && event.attr.sample_period != 0;
  };
  const auto cost = hit_cost * static_cast<u64>(std::ranges::count_if(events, is_ticking));
  const auto period =
      static_cast<u64>(static_cast<double>(cost) / (part_for_clocks * budget.share));
  for (EventSpec& event : events) {
    if (!is_ticking(event)) continue;
    perf_event_attr& attr = event.attr;
    // Odd, so as not to lock step with what runs at round times.
    attr.sample_period = attr.freq != 0
                             ? std::min<u64>(attr.sample_freq, ns_per_second / period | 1)
                             : std::max<u64>(attr.sample_period, period | 1);
  }
}

Slicer::Slicer(Budget& budget, u64 hit_cost, Controls controls)
    : budget_(budget),
      hit_cost_(hit_cost),
      controls_(std::move(controls)),
      claim_{controls_.target_time} {
  if (!budget.governor) budget.governor = std::make_shared<Budget::Governor>(budget);
  governor_ = budget.governor;
  controls_.announce(slice_);
}

Slicer::~Slicer() { governor_->leave(claim_); }

void Slicer::start(rings::IoLoop& loop, std::uint32_t tag, std::function<void(double)> stretch) {
  stretch_ = std::move(stretch);
  loop.watch(alarm_.fd(), tag);
  governor_->join(claim_);
  hits_ = controls_.hits();
  started_at_ = noted_at_ = counted_at_ = now();
  alarm_.ring_at(started_at_ + first_look);
}

void Slicer::step() {
  const u64 time = now();
  count_hits();
  governor_->update(time, false);
  if (!is_limited(&budget_)) return;
  if (stretch_) return fit_stretch(time);
  if (is_in_slice_ && is_extra_) {
    if (time >= slice_.end) end_extra_slice(time);
  } else if (is_in_slice_ && weight_ == 1) {
    watch_whole_run(time);
  } else if (is_in_slice_ && time >= slice_.start + length_) {
    end_slice(time);
  }
  if (is_in_slice_ || awaits_burst(time)) return;
  const bool was_enabled = is_enabled_;
  if (is_enabled_) await_faults(time);
  const u64 start = std::min(next_start_, extra_start_);
  if (is_enabled_ == was_enabled && time >= start) return begin_slice(time < next_start_);
  // A drain must come between two slices, since some samples get their weight only then.
  if (!is_enabled_) alarm_.ring_at(start);
}

void Slicer::end_run_in_debt() {
  if (!is_limited(&budget_) || stretch_ || controls_.has_own_clock || slice_.end != AT_NEVER)
    return;
  count_hits();
  governor_->update(now(), true);
  if (governor_->is_in_debt()) end_whole_run();
}

bool Slicer::brake() {
  // The faults that began in the slice get this long to end.
  constexpr u64 grace = 1'000'000;
  const u64 time = now();
  if (!is_enabled_ || braked_at_ || controls_.has_own_clock || slice_.end > time - grace)
    return false;
  controls_.switch_events(false);
  braked_at_ = time;
  return true;
}

void Slicer::count_hits() {
  const Hits hits = controls_.hits();
  const u64 count = hits.count - std::min(hits.count, hits_.count);
  const u64 of_bystanders =
      controls_.tell_next_hit ? count - std::min(count, hits.in_target - hits_.in_target) : 0;
  u64 cost = (count - of_bystanders) * hit_cost_;
  const u64 time = now();
  const auto elapsed = static_cast<double>(time - std::exchange(counted_at_, time));
  if (is_enabled_) cost += static_cast<u64>(elapsed * controls_.standing_cost());
  unnoted_hits_ += count;
  unnoted_cost_ += governor_->charge_samples(hits.samples - std::min(hits.samples, hits_.samples));
  hits_ = hits;
  unnoted_cost_ += cost + governor_->charge_bystanders(of_bystanders * hit_cost_);
  governor_->charge(cost);
}

// The demand rises at once, and falls slowly.
void Slicer::note_demand(u64 length, u64 time) {
  constexpr double memory = 500e6;
  const double demand =
      static_cast<double>(std::exchange(unnoted_cost_, 0)) / static_cast<double>(length);
  const auto elapsed = static_cast<double>(time - std::exchange(noted_at_, time));
  usual_demand_ += (demand - usual_demand_) * (1 - std::exp(-elapsed / memory));
  claim_.demand = std::max(demand, usual_demand_);
}

u64 Slicer::fitting_weight() const {
  if (claim_.demand <= claim_.allowance) return 1;
  return static_cast<u64>(
      std::ceil(claim_.demand / std::max(claim_.allowance, claim_.demand / most_weight)));
}

void Slicer::watch_whole_run(u64 time) {
  if (slice_.end != AT_NEVER) {
    note_demand(braked_at_.value_or(time) - noted_at_, time);
    return plan_round();
  }
  if (time < noted_at_ + first_look) return;
  // A task that was being born as the events started may have inherited them stopped.
  if (std::exchange(should_enable_again_, false)) controls_.switch_events(true);
  note_demand(time - noted_at_, time);
  if (time < started_at_ + last_early_look) alarm_.ring_at(time + (time - started_at_));
  if (!governor_->is_in_debt() || fitting_weight() == 1) return;
  governor_->update(time, true);
  if (!governor_->is_in_debt() || fitting_weight() == 1) return;
  end_whole_run();
  plan_round();
}

void Slicer::end_whole_run() {
  // Not before a sample that already counts as in it.
  slice_.end = round_start_ = now();
  if (!controls_.has_own_clock) controls_.announce(slice_);
  if (!thinning_since_) untold_thinning_since_ = thinning_since_ = slice_.end;
}

// Each change starts the period afresh and so loses part of a tick, which is why small ones wait.
void Slicer::fit_stretch(u64 time) {
  constexpr u64 shortest_look = 20'000'000;
  constexpr u64 enough_ticks = 32;
  constexpr double least_change = 1.25;
  const u64 length = time - noted_at_;
  if (length < shortest_look) {
    if (noted_at_ == started_at_) alarm_.ring_at(noted_at_ + shortest_look);
    return;
  }
  if (unnoted_hits_ >= enough_ticks || length >= 2 * ns_per_second) {
    noted_at_ = time;
    unnoted_hits_ = 0;
    claim_.demand = static_cast<double>(std::exchange(unnoted_cost_, 0)) * stretch_factor_ /
                    static_cast<double>(length);
    if (stretch_factor_ == 1 && governor_->is_in_debt()) governor_->update(time, true);
  } else if (claim_.allowance * stretch_factor_ < 2 * claim_.demand) {
    return;  // only a target that has become much busier need not wait for the next measurement
  }
  if (stretch_factor_ == 1 && !governor_->is_in_debt()) return;
  const double factor = std::max(
      1.0, claim_.demand / std::max(claim_.allowance, claim_.demand / most_weight + 1e-12));
  if (factor > stretch_factor_ * least_change || factor * least_change < stretch_factor_ ||
      (factor == 1 && stretch_factor_ != 1)) {
    stretch_(stretch_factor_ = factor);
    noted_at_ = time;
    unnoted_cost_ = unnoted_hits_ = 0;
  }
}

void Slicer::end_slice(u64 time) {
  // The CPUs are switched one by one, so on average each runs for half of the switching on either
  // side too.
  const u64 length =
      controls_.has_own_clock ? time - slice_.start + static_cast<u64>(switching_time_) : length_;
  slice_.end = slice_.start + length;
  // A checkpoint that falls into a slice is no cost of that slice.
  const auto waking = static_cast<double>(now(CLOCK_THREAD_CPUTIME_ID) - own_time_at_start_);
  waking_cost_ += (std::min(waking, 2 * waking_cost_) - waking_cost_) / 8;
  if (unnoted_cost_ != 0) ++slices_with_hits_;
  // Waiting is free unless others have hits.
  is_awaiting_burst_ =
      controls_.tell_next_hit && hits_.in_target == in_target_before_ &&
      static_cast<double>(unnoted_cost_) <= claim_.allowance * static_cast<double>(length);
  note_demand(length, time);
  // Rounds that we were too late for are made up, so that the weights still add up to the time.
  round_start_ = std::clamp(round_start_ + length * weight_, time - std::min(time, ns_per_second),
                            time + 2 * ns_per_second);
  plan_round();
}

// The events run on between two slices, but keep nothing, until the target has a hit.
bool Slicer::awaits_burst(u64 time) {
  if (!is_awaiting_burst_) return false;
  const double limit = claim_.allowance * static_cast<double>(length_ * weight_);
  if (hits_.in_target != in_target_before_) {
    extra_start_ = time + random_() % longest_delay_;
  } else if (time < next_start_ && static_cast<double>(unnoted_cost_) <= limit) {
    controls_.tell_next_hit();
    alarm_.ring_at(next_start_);
    return true;
  }
  is_awaiting_burst_ = false;
  unnoted_cost_ = 0;
  return false;
}

// Delays grow while they still meet the burst, so that all its parts are seen alike.
void Slicer::end_extra_slice(u64 time) {
  const bool has_met_burst = hits_.in_target != in_target_before_;
  longest_delay_ = std::clamp(has_met_burst ? longest_delay_ * 5 / 4 : longest_delay_ / 2,
                              shortest_slice / 8, ns_per_second / 4);
  if (has_met_burst) ++slices_with_hits_;
  note_demand(length_, time);
  is_awaiting_burst_ = !has_met_burst && !governor_->is_in_debt();
  is_in_slice_ = false;
}

// Rounds are as short as a fifth of the budget pays for, since each is a look at the target. While
// other work fills the budget, they get a sixteenth.
void Slicer::plan_round() {
  const double for_upkeep = governor_->income() / (governor_->is_filled() ? 16 : 5);
  const double upkeep = 2 * (waking_cost_ + switch_cost_);
  const double round_length =
      std::min(longest_round, patience_ * std::max(shortest_round, upkeep / for_upkeep));
  is_in_slice_ = false;
  weight_ = fitting_weight();
  length_ = std::max(shortest_slice, static_cast<u64>(round_length) / weight_);
  next_start_ = round_start_ + random_() % weight_ * length_;
}

// A fault belongs to the slice in which it begins, or the slowest would never be seen. So the
// events run on until those have ended, or until that has cost as much as a round may.
void Slicer::await_faults(u64 time) {
  constexpr double most_patience = 64;
  const u64 open =
      hits_.open_faults - std::min(hits_.open_faults, abandoned_ + hits_.stalled_faults);
  const double limit = claim_.allowance * static_cast<double>(length_ * weight_);
  if (open != 0 && !braked_at_ && static_cast<double>(unnoted_cost_) <= limit) {
    const u64 waited = time - std::min(time, slice_.end);
    return alarm_.ring_at(std::min(next_start_, time + std::max(waited, shortest_slice)));
  }
  abandoned_ = hits_.open_faults;
  unfinished_faults_ += open;
  patience_ = std::clamp(patience_ * (open != 0 ? 2 : 0.9), 1.0, most_patience);
  switch_events(false);
}

void Slicer::begin_slice(bool is_extra) {
  const bool was_enabled = is_enabled_;
  if (!was_enabled) switch_events(true);
  const u64 time = now();
  const bool is_whole_run = weight_ == 1 && !is_extra;
  const bool is_timed = !is_whole_run && !controls_.has_own_clock;
  // An extra slice stands for no time: it only lets the ledgers catch up.
  slice_ = {.enabled_at = was_enabled ? slice_.enabled_at : time,
            .start = time,
            .end = is_timed ? time + length_ : AT_NEVER,
            .weight = is_extra ? 1 : weight_,
            .hit_cost = is_timed && !is_extra && !controls_.counts_time ? hit_cost_ : 0};
  controls_.announce(slice_);
  is_in_slice_ = true;
  is_extra_ = is_extra;
  own_time_at_start_ = now(CLOCK_THREAD_CPUTIME_ID);
  extra_start_ = end_of_time;
  in_target_before_ = hits_.in_target;
  should_enable_again_ = is_whole_run;
  is_whole_run ? thinning_since_.reset() : alarm_.ring_at(time + length_);
}

void Slicer::switch_events(bool enabled) {
  const u64 time = now();
  // From here on, no fault is timed against an earlier entry.
  if (!enabled && !controls_.has_own_clock)
    controls_.announce({AT_NEVER, time, time, slice_.weight, 0});
  const u64 before = now(CLOCK_THREAD_CPUTIME_ID);
  controls_.switch_events(enabled);
  // Most of that is spent waiting for the target's CPUs, which are held up as long.
  const u64 cost = now(CLOCK_THREAD_CPUTIME_ID) - before;
  governor_->charge(cost / 2);
  switch_cost_ += (static_cast<double>(cost) - switch_cost_) / 8;
  const auto elapsed = static_cast<double>(now() - time);
  switching_time_ += (elapsed - switching_time_) / (switching_time_ == 0 ? 1 : 8);
  if (enabled) paused_ns_ += time - paused_at_;
  paused_at_ = std::exchange(braked_at_, {}).value_or(time);
  counted_at_ = time;
  is_enabled_ = enabled;
}

std::string Slicer::finish() {
  const u64 time = now();
  count_hits();
  governor_->update(time, true);
  const u64 paused = paused_ns_ + (is_enabled_ ? 0 : time - paused_at_);
  const double running = 1 - static_cast<double>(paused) / static_cast<double>(time - started_at_);
  // So many bring the error of a share to about a fifth.
  constexpr u64 enough_slices = 25;
  const std::string doubt = paused == 0 || slices_with_hits_ >= enough_slices
                                ? ""
                                : fmt::format(
                                      "; only {} slices met any event, so the shares are rough: "
                                      "run longer, or raise the budget",
                                      slices_with_hits_);
  // The accounts are those of all sources, so only the last one tells them.
  const std::string cost =
      governor_->is_last(claim_)
          ? fmt::format("; the estimated cost{} was {}",
                        governor_->captures() > 1 ? " of all sources together" : "",
                        governor_->describe_cost())
          : "";
  return fmt::format("ran {}, at {} a hit{}{}",
                     paused == 0
                         ? "all the time"
                         : fmt::format("{:.1f}% of the time, with weights to match", 100 * running),
                     format_time(hit_cost_), cost, doubt);
}

}  // namespace addrtop
