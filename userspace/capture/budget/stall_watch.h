#pragma once

#include "capture/bpf/kernel_pipeline.h"
#include "capture/budget/alarm.h"
#include "capture/budget/governor.h"
#include "events/event_spec.h"

namespace addrtop {

// Keeps slow page faults in sight while a budget pauses the common ones. A slow fault nearly always
// sleeps, and BPF notices that at the context switch. The watch leaves the event of major faults
// on, and turns on that of minor ones only while a thread is in a fault that has slept.
//
// The watch may spend half of the budget. Past that it first stops waking up for each sleeper, then
// stops waiting for minor faults, and at last stops looking at context switches.
class StallWatch {
 public:
  StallWatch(KernelPipeline& kernel, Budget::Governor& governor, u64 hit_cost)
      : kernel_(kernel), governor_(governor), hit_cost_(hit_cost) {}

  void start(rings::IoLoop& loop, std::uint32_t tag);
  // Books the costs, and decides anew what keeps_on() says. Call it after each drain, and whenever
  // the events are about to be paused or resumed.
  void step(bool is_paused);

  // Whether events of this role must run in a pause.
  [[nodiscard]] bool keeps_on(EventRole role) const {
    return role == EventRole::major_fault ? bool(hook_) : role == EventRole::minor_fault && awaits_;
  }
  // The hits in the pauses so far, which the watch has paid for.
  [[nodiscard]] u64 hits() const {
    return paid_hits_ + (is_paused_ ? kernel_.program_runs() - runs_ : 0);
  }
  // How many faults have slept for so long that the watch will keep them.
  [[nodiscard]] u64 stalled_faults() const;
  // The part of the pauses in which it was watching.
  [[nodiscard]] u64 watched_ns() const { return watched_ns_; }

 private:
  void book(u64 time);
  void fit_rare_latency(u64 time);
  void keep_hook(u64 time);
  bool has_sleeper_to_await(u64 time);
  // The most credit that can be saved up, and the most debt, in ns.
  [[nodiscard]] double most_credit() const;
  [[nodiscard]] bool can_await() const { return hook_ && credit_ > -most_credit() / 2; }

  KernelPipeline& kernel_;
  Budget::Governor& governor_;
  u64 hit_cost_;
  Alarm alarm_;
  rings::UniqueFd hook_;
  bool is_paused_ = false;
  bool awaits_ = false;
  bool wanted_telling_ = false;
  double credit_ = 0;
  u64 booked_at_ = 0;
  u64 last_paused_at_ = 0;
  u64 watched_ns_ = 0;
  u64 paid_hits_ = 0;
  // BPF's counters, as far as they are booked.
  u64 runs_ = 0;
  u64 switches_ = 0;
  u64 rare_faults_ = 0;
  u64 fitted_at_ = 0;
};

}  // namespace addrtop
