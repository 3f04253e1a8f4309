#include "capture/budget/stall_watch.h"

#include <algorithm>
#include <atomic>

#include "bpf/ledger.h"

namespace addrtop {
namespace {

constexpr double part_of_budget = 0.5;
// What the watch causes, in ns. These are round figures for a virtual machine.
constexpr u64 cost_of_switch = 40;
constexpr u64 cost_of_rare_sample = 2'000;
constexpr u64 cost_of_telling = 50'000;
constexpr u64 reaction_time = AT_LEAST_RARE_MINOR_NS;

u64 load(__u64& word) { return std::atomic_ref(word).load(std::memory_order_relaxed); }

}  // namespace

void StallWatch::start(rings::IoLoop& loop, std::uint32_t tag) {
  loop.watch(alarm_.fd(), tag);
  kernel_.object().control().rare_minor_latency = reaction_time;
  booked_at_ = fitted_at_ = now();
  credit_ = most_credit() / 2;
}

double StallWatch::most_credit() const {
  constexpr double saving_time = 10e9;
  return saving_time * part_of_budget * governor_.income();
}

void StallWatch::step(bool is_paused) {
  const u64 time = now();
  book(time);
  fit_rare_latency(time);
  is_paused_ = is_paused;
  keep_hook(time);
  // BPF is asked to tell before we look, so that no sleeper falls between the two.
  wanted_telling_ = is_paused && hook_ && credit_ > 0;
  std::atomic_ref(kernel_.object().control().tells_sleep).store(wanted_telling_ ? 1 : 0);
  awaits_ = is_paused && can_await() && has_sleeper_to_await(time);
}

void StallWatch::book(u64 time) {
  const auto growth = [this](u64& booked, __u64 at_counters::*counter) {
    const u64 count = kernel_.sum(counter);
    return count - std::exchange(booked, count);
  };
  const u64 elapsed = time - std::exchange(booked_at_, time);
  const u64 runs = growth(runs_, &at_counters::runs);
  const u64 hits = is_paused_ ? runs : 0;
  if (is_paused_ && can_await()) watched_ns_ += elapsed;
  paid_hits_ += hits;
  // In a pause a fault has no entry to time, and is seldom kept.
  const u64 cost =
      hits * hit_cost_ / 2 + growth(switches_, &at_counters::switches) * cost_of_switch;
  governor_.charge(cost);
  // The governor reads our own CPU time, but it comes out of the watch's part too.
  const bool was_told =
      wanted_telling_ && std::atomic_ref(kernel_.object().control().tells_sleep).load() == 0;
  credit_ += static_cast<double>(elapsed) * part_of_budget * governor_.income() -
             static_cast<double>(cost + (was_told ? cost_of_telling : 0));
  credit_ = std::clamp(credit_, -most_credit(), most_credit());
}

// Where a program waits for the disk all the time, its faults are rare only above some latency.
void StallWatch::fit_rare_latency(u64 time) {
  constexpr u64 period = ns_per_second / 4;
  constexpr u64 first_step = 50'000;
  if (time < fitted_at_ + period) return;
  const u64 count = kernel_.sum(&at_counters::rare_faults);
  const auto cost =
      static_cast<double>((count - std::exchange(rare_faults_, count)) * cost_of_rare_sample);
  const double allowed =
      static_cast<double>(time - std::exchange(fitted_at_, time)) * governor_.income() / 4;
  at_control& control = kernel_.object().control();
  u64 latency = control.rare_major_latency;
  if (cost > allowed) latency = std::max(first_step, 2 * latency);
  if (cost < allowed / 4) latency = latency > first_step ? latency / 2 : 0;
  control.rare_major_latency = latency;
  control.rare_minor_latency = std::max(latency, reaction_time);
}

// Attaching patches the kernel's code, so the hook stays for a while after the last pause.
void StallWatch::keep_hook(u64 time) {
  constexpr u64 lingering = 10 * ns_per_second;
  const bool is_thinning = is_paused_ || kernel_.object().control().slice.end != AT_NEVER;
  if (is_thinning) last_paused_at_ = time;
  if (!hook_ && is_thinning && credit_ > 0) {
    hook_ = kernel_.object().watch_switches();
    if (!hook_) credit_ = -most_credit();
  } else if (hook_ && (credit_ <= -most_credit() || time > last_paused_at_ + lingering)) {
    hook_.reset();
    std::ranges::fill(kernel_.object().sleepers(), at_sleeper{});
  }
}

bool StallWatch::has_sleeper_to_await(u64 time) {
  // Without the credit to hear of each sleeper, only the long ones are waited for.
  const u64 least_sleep = wanted_telling_ ? 0 : AT_LONGEST_WAKING_NS;
  u64 next_look = end_of_time;
  for (at_sleeper& sleeper : kernel_.object().sleepers()) {
    if (load(sleeper.task) == 0) continue;
    const u64 since = load(sleeper.since);
    const u64 woke_at = load(sleeper.woke_at);
    if (woke_at != 0 && woke_at + AT_LONGEST_WAKING_NS < time) continue;
    if ((woke_at != 0 ? woke_at : std::max(time, since)) < since + least_sleep) continue;
    // The end of the fault tells us sooner, unless it comes before the event is on.
    next_look = std::min(next_look,
                         time + std::max<u64>(AT_LONGEST_WAKING_NS, time - std::min(time, since)));
  }
  if (next_look != end_of_time) alarm_.ring_at(next_look);
  return next_look != end_of_time;
}

u64 StallWatch::stalled_faults() const {
  if (!can_await()) return 0;
  const u64 latest_start = now() - kernel_.object().control().rare_minor_latency;
  return static_cast<u64>(std::ranges::count_if(kernel_.object().sleepers(), [=](at_sleeper& each) {
    return load(each.task) != 0 && load(each.woke_at) == 0 && load(each.since) <= latest_start;
  }));
}

}  // namespace addrtop
