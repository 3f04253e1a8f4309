#pragma once

#include "capture/budget/slice_weigher.h"
#include "capture/budget/slicer.h"
#include "capture/delivery/attachment.h"

namespace addrtop {

// What the channels of one capture share. All of it outlives them.
struct ChannelContext {
  const Target& target;
  Command* command;  // null for none
  const Filter& filter;
  const CaptureOptions& options;
  EventClock& clock;
  Sideband& sideband;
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
  [[nodiscard]] SliceWeigher* weigher() { return weigher_ ? &*weigher_ : nullptr; }
  [[nodiscard]] bool is_on_tasks() const {
    return !open_events_.empty() && open_events_[0].site.is_on_task();
  }

  // These four calls are those of Delivery. The sideband sees each sample on its way to `sink`.
  void start(rings::IoLoop& loop, std::uint32_t tag);
  void drain(Sink& sink);
  u64 settle(Sink& sink, u64 taken_until);
  void drain_everything(Sink& sink);

  // Lets the budget pause or resume the events. Call it last after each drain or checkpoint.
  void keep_budget() {
    if (slicer_) slicer_->step();
  }
  // Switches the events that give samples. The sideband's events run on.
  void switch_samples(bool on) const;
  // As Attachment::cover_cpu(). The events stay off there while the budget pauses them.
  bool cover_cpu(u32 cpu, bool enables_samples);
  // Disables every event for good, delivers what is left, and says what the budget did.
  void finish(Sink& sink);
  [[nodiscard]] Outcome outcome() const;

 private:
  class Onward;

  void fit_budget(Budget& budget);
  [[nodiscard]] Hits hits() const;
  void check_events() const;

  SourcePlan plan_;
  u8 index_;
  ChannelContext context_;
  std::vector<EventSpec> events_;  // those of the plan, then the delivery's and the sideband's
  std::unique_ptr<Delivery> delivery_;
  OpenEvents open_events_;
  std::unique_ptr<Attachment> attachment_;
  std::optional<SliceWeigher> weigher_;
  std::optional<Slicer> slicer_;
  SampleBuffer labelled_;
};

}  // namespace addrtop
