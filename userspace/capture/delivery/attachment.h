#pragma once

#include "capture/delivery/delivery.h"
#include "system/command.h"

namespace addrtop {

// The hold that events have on a target.
class Attachment {
 public:
  virtual ~Attachment() = default;

  // Opens the run's events on a CPU that has come online. Returns false if they are attached to
  // tasks
  // and missing there, since the kernel cannot add a CPU to those.
  virtual bool cover_cpu(u32 cpu, bool enables_samples) = 0;
  // The CPU time so far that a budget is a share of. Only a run with a budget or a timer may ask.
  [[nodiscard]] virtual u64 target_time() const = 0;
  // Whether that is the time of just what is sampled, and so can be held against a timer's ticks.
  [[nodiscard]] virtual bool times_only_target() const = 0;
  // Starts to count the target's page faults, with events that a budget never pauses. A paused
  // event already takes each fault through perf, so one that only counts adds little. The result
  // gives the count so far; it is empty if the events cannot be had.
  virtual std::function<u64()> count_faults() = 0;
  // The CPUs on which the target may run now, if it is picked out there; else nothing.
  [[nodiscard]] virtual std::optional<std::vector<u32>> usable_cpus() const = 0;
};

// Opens `events` on the context's target and connects them, so that every thread is covered exactly
// once. They run from then on, but the delivery ignores them until it starts. `events` must outlive
// `open_events`, and both the result. `command` is needed only if it is the target.
std::unique_ptr<Attachment> attach(std::vector<EventSpec>& events, const Command* command,
                                   const DeliveryContext& context, Delivery& delivery,
                                   OpenEvents& open_events);

}  // namespace addrtop
