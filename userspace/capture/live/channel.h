#pragma once

#include "capture/budget/fault_settler.h"
#include "capture/budget/throttle.h"
#include "capture/delivery/attachment.h"
#include "capture/live/counter_shares.h"

namespace addrtop {

class Channel;

// What the channels of one capture share. All of it outlives them.
struct ChannelContext {
  const Target& target;
  Command* command;  // null for none
  const Filter& filter;
  const CaptureOptions& options;
  EventClock& clock;
  Sideband& sideband;
  bool prefers_cpus;
  Channel* sibling;  // the first of CaptureOptions::sibling, or null
};

// The events of one plan, open on the target, with their delivery and their part of any budget. A
// capture has one channel, or one for each event where each needs a table of its own.
class Channel {
 public:
  // The samples of a channel after the first get `index` as their event.
  Channel(SourcePlan plan, u8 index, const ChannelContext& context);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  [[nodiscard]] KernelPipeline* kernel() { return delivery_->kernel(); }
  // Null unless a budget's samples are weighed in userspace.
  [[nodiscard]] SliceWeigher* weigher() { return throttle_ ? throttle_->weigher() : nullptr; }
  // What tells the faults of the members that are gone. Call it at most once, before start().
  LastCounts last_counts();
  // Nothing while no budget pauses the events.
  [[nodiscard]] std::optional<Thinning> take_thinning() {
    return throttle_ ? throttle_->take_thinning() : std::nullopt;
  }
  [[nodiscard]] bool is_on_tasks() const {
    return !open_events_.empty() && open_events_[0].site.is_on_task();
  }

  // These four calls are those of Delivery. The sideband sees each sample on its way to `sink`.
  void start(rings::IoLoop& loop, std::uint32_t tag);
  void drain(Sink& sink);
  u64 settle(Sink& sink, u64 taken_until);
  void drain_everything(Sink& sink);

  // Reads the target's CPU time, and follows it to other CPUs, if that is due.
  void look_at_target();
  // Lets the budget pause or resume the events. Call it last after each drain or checkpoint.
  void keep_budget() {
    if (throttle_) throttle_->step();
  }
  // Switches the events that give samples. The sideband's events run on.
  void switch_samples(bool on);
  // Switches them for a part of the run that is left out, and so is the CPU time in it.
  void set_paused(bool is_paused);
  // As Attachment::cover_cpu(). The events there are switched as the others are.
  bool cover_cpu(u32 cpu);
  // Disables every event for good, delivers what is left, and says what the budget did.
  void finish(Sink& sink);
  [[nodiscard]] Outcome outcome() const;

 private:
  class Onward;

  void measure_shares(bool is_at_end);
  void apply_switches(bool repeats);
  void set_timer_period(u64 ns);
  void follow_usable_cpus(u64 time);
  void read_cpu_times();
  [[nodiscard]] std::optional<std::string> explain_unseen_time() const;
  void check_events() const;

  SourcePlan plan_;
  u8 index_;
  ChannelContext context_;
  std::vector<EventSpec> events_;  // those of the plan, then the delivery's and the sideband's
  std::unique_ptr<Delivery> delivery_;
  OpenEvents open_events_;
  CounterShares shares_{plan_, context_.target, open_events_, is_limited(context_.options.budget)};
  std::unique_ptr<Attachment> attachment_;
  Members* endings_ = nullptr;
  std::optional<Throttle> throttle_;
  bool samples_are_on_ = !context_.options.is_delayed;
  std::optional<std::vector<u32>> usable_cpus_;  // sorted; nothing where the events run on all
  u64 next_look_at_cpus_ = 0;
  Cadence time_readings_{ns_per_second / 2};
  u64 first_target_time_ = 0;  // with that of all pauses added
  std::optional<u64> target_time_at_pause_;
  u64 ticks_in_rings_ns_ = 0;  // on the mmap path, the time that the samples so far stand for
  Totals cpu_times_;           // as of one moment
  bool has_finished_ = false;
  SampleBuffer scaled_;
  SampleBuffer labelled_;
};

}  // namespace addrtop
