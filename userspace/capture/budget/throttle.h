#pragma once

#include "capture/budget/slice_weigher.h"
#include "capture/budget/slicer.h"
#include "capture/budget/stall_watch.h"
#include "capture/budget/switch_meter.h"

namespace addrtop {

// All that a budget does to one channel: it measures the costs, slows the clocks, pauses the events
// and weighs their samples, and watches for slow faults in the pauses.
class Throttle {
 public:
  // How the throttle reaches its channel, from start() on.
  struct Controls {
    // Switches the events that give samples, apart from those for which keeps_on() holds.
    std::function<void(bool on)> switch_samples;
    std::function<u64()> target_time;
    std::function<void(u64 ns)> set_timer_period;
  };

  // Make it before the delivery has any event. It may lengthen the periods of `events`.
  Throttle(const DeliveryContext& context, Delivery& delivery, std::span<EventSpec> events,
           Controls controls);

  // Null unless samples are weighed in userspace.
  [[nodiscard]] SliceWeigher* weigher() { return weigher_ ? &*weigher_ : nullptr; }
  [[nodiscard]] bool keeps_on(EventRole role) const {
    return stall_watch_ && stall_watch_->keeps_on(role);
  }
  [[nodiscard]] bool has_paused() const { return slicer_.has_paused(); }
  [[nodiscard]] std::optional<Thinning> take_thinning() { return slicer_.take_thinning(); }

  // The longest period in ns that a clock has had so far.
  [[nodiscard]] u64 longest_tick() const { return longest_tick_; }

  void start(rings::IoLoop& loop, std::uint32_t tag, bool is_on_tasks);
  // Pauses or resumes the events. Call it last after each drain or checkpoint.
  void step();
  // Call it now and then during a long drain. Returns true if it has stopped the events, whose last
  // samples must then be drained before step().
  bool step_inside_drain();
  // Closes the accounts, and says what the budget did.
  void finish();
  void add_to(Outcome& outcome) const;

 private:
  Slicer::Controls slicer_controls();
  [[nodiscard]] Hits hits() const;
  void switch_samples(bool on);
  [[nodiscard]] u64 watched_ns() const;

  DeliveryContext context_;
  Delivery& delivery_;
  Controls controls_;
  u64 hit_cost_;
  u64 switch_cost_;
  u64 first_tick_ = 0;  // the period of a clock that the budget has opened, or 0
  u64 longest_tick_ = 0;
  bool is_on_ = true;
  u64 started_at_ = 0;
  std::optional<SliceWeigher> weigher_;
  std::optional<SwitchMeter> switch_meter_;
  std::optional<StallWatch> stall_watch_;
  Slicer slicer_;
};

}  // namespace addrtop
