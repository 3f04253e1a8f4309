#pragma once

#include "bpf/recipe.h"
#include "bpf/slice.h"
#include "capture/capture.h"
#include "capture/perf/event_clock.h"
#include "capture/sideband/sideband.h"
#include "events/open_events.h"
#include "events/source_plan.h"
#include "system/target.h"

namespace addrtop {

// What a delivery is made for. All of it outlives the delivery.
struct DeliveryContext {
  const SourcePlan& plan;
  const Target& target;
  const Filter& filter;
  const CaptureOptions& options;
  const OpenEvents& open_events;
  EventClock& clock;
  Sideband& sideband;
};

// What a budget pays for.
struct Hits {
  u64 count = 0;        // in the slices or not, and whoever was running
  u64 open_faults = 0;  // begun in a slice, and not known to have ended
};

// How the samples of live events reach a sink: through BPF, through perf's rings, or from SPE's
// buffers.
class Delivery {
 public:
  enum class Members { processes, threads };

  virtual ~Delivery() = default;

  // Before it is opened.
  virtual void prepare(EventSpec& /*event*/, u16 /*index*/) {}
  // Further events to open after those of the plan, and to connect too.
  [[nodiscard]] virtual std::vector<EventSpec> companions() const { return {}; }
  // Whether it must be opened once for each CPU, even on a task.
  [[nodiscard]] virtual bool needs_ring(const EventSpec& /*event*/) const { return true; }
  virtual void connect(const OpenEvent& event) = 0;
  // The events connected so far were closed again.
  virtual void forget_events() {}
  // This one is about to be closed, since its CPU has been offline.
  virtual void retire(const OpenEvent& /*event*/) {}
  // Before any event is connected on a CPU that has come online.
  virtual void add_cpu(u32 /*cpu*/) {}

  // Runs `work` while the samples of `probes` take their usual way, and then forgets them. Returns
  // false, having done nothing, if that way is only into a ring.
  virtual bool rehearse(const OpenEvents& /*probes*/, const std::function<void()>& /*work*/) {
    return false;
  }
  // Under a budget, a delivery that has these two weighs its samples itself.
  [[nodiscard]] virtual std::optional<Hits> hits() const { return {}; }
  virtual void announce(const at_slice& /*slice*/) {}
  // The events are being stopped for a pause, or started after one.
  virtual void set_paused(bool /*is_paused*/) {}

  // These two narrow events that fire for every task, and return whether this delivery can.
  virtual bool keep_only_user() { return false; }
  // `list` gives the present members; their future children are members too.
  virtual bool keep_only(Members /*kind*/, const std::function<std::vector<u32>()>& /*list*/) {
    return false;
  }

  // Whatever happened before is not seen.
  virtual void start(rings::IoLoop& loop, std::uint32_t tag) = 0;
  // It also makes room in the sideband's rings.
  virtual void drain(Sink& sink) = 0;
  // Returns the time up to which the sink has every sample, given that up to which they were taken.
  virtual u64 settle(Sink& sink, u64 taken_until) {
    drain(sink);
    return taken_until;
  }
  // Before the events are disabled.
  virtual void disarm() {}
  // After that.
  virtual void drain_everything(Sink& sink) { drain(sink); }

  [[nodiscard]] virtual Outcome outcome() const = 0;
  // Where the timer's program looks for its recipes, if there is one.
  [[nodiscard]] virtual std::span<at_recipe_set> recipes() const { return {}; }
};

std::unique_ptr<Delivery> make_bpf_delivery(const DeliveryContext& context);
std::unique_ptr<Delivery> make_ring_delivery(const DeliveryContext& context);
std::unique_ptr<Delivery> make_spe_delivery(const DeliveryContext& context);

}  // namespace addrtop
