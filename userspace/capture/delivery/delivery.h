#pragma once

#include "bpf/slice.h"
#include "capture/capture.h"
#include "capture/delivery/members.h"
#include "capture/perf/event_clock.h"
#include "capture/sideband/sideband.h"
#include "events/perf_event.h"
#include "sources/source_plan.h"
#include "system/target.h"

namespace addrtop {

class Delivery;

// What a delivery is made for. All of it outlives the delivery.
struct DeliveryContext {
  const SourcePlan& plan;
  const Target& target;
  const Filter& filter;
  const CaptureOptions& options;
  const OpenEvents& open_events;
  EventClock& clock;
  Sideband& sideband;
  bool prefers_cpus;  // see placement.h
  u32 command_pid;    // 0 without a command
  Delivery* sibling;  // that of CaptureOptions::sibling, or null
};

// Asks for the capture to be opened again with CaptureOptions::expects_restless_target. Few runs
// need what that takes: a MiB of maps, and two more programs.
struct RestlessTarget : std::exception {};

// What a budget pays for.
struct Hits {
  u64 count = 0;           // in the slices or not, and whoever was running
  u64 open_faults = 0;     // begun in a slice, and not known to have ended
  u64 stalled_faults = 0;  // so slow that they will be seen even in a pause
  u64 in_target = 0;       // known only on the bpf path
  u64 samples = 0;         // that have reached us
};

// How the samples of live events reach a sink: through BPF, through perf's rings, or from SPE's
// buffers.
class Delivery {
 public:
  enum class MemberKind { processes, threads };

  virtual ~Delivery() = default;

  // Adjusts an event of the plan before it is opened.
  virtual void prepare(EventSpec& /*event*/, u16 /*index*/) {}
  // Further events to open after those of the plan, and to connect too.
  [[nodiscard]] virtual std::vector<EventSpec> companions() const { return {}; }
  // Whether the event must be opened once for each CPU, even on a task.
  [[nodiscard]] virtual bool needs_ring(const EventSpec& /*event*/) const { return true; }
  virtual void connect(const OpenEvent& event) = 0;
  // The events connected so far were closed again.
  virtual void forget_events() {}
  // The event is about to be closed, since its CPU has been offline.
  virtual void retire(const OpenEvent& /*event*/) {}
  // Makes room for a CPU that has come online, before any event is connected there.
  virtual void add_cpu(u32 /*cpu*/) {}

  // Runs `work` while the samples of `probes` take their usual way, and then forgets them. Returns
  // false, having done nothing, if that way is only into a ring.
  virtual bool rehearse(const OpenEvents& /*probes*/, const std::function<void()>& /*work*/) {
    return false;
  }
  // Under a budget, a delivery that counts its hits also hears of slices, and weighs its samples.
  [[nodiscard]] virtual std::optional<Hits> hits() const { return {}; }
  virtual void announce(const at_slice& /*slice*/) {}
  // The events are being stopped for a pause, or started after one.
  virtual void set_paused(bool /*is_paused*/) {}

  // The keep_only calls narrow events that fire for every task, and return whether that worked.
  virtual bool keep_only_user() { return false; }
  // `folder` is open on a cgroup v2.
  virtual bool keep_only_cgroup(int /*folder*/) { return false; }
  // `list` gives the present members; their future children are members too. May throw
  // RestlessTarget.
  virtual bool keep_only(MemberKind /*kind*/, const std::function<std::vector<u32>()>& /*list*/) {
    return false;
  }

  // The target's members; null unless keep_only() has had BPF pick them out.
  [[nodiscard]] virtual Members* members() { return nullptr; }
  // Has BPF tell the last counts of the target's processes, once the events are attached and if
  // ledgers are kept. Null if it cannot tell them from others.
  virtual Members* follow_endings() { return nullptr; }

  // Starts to deliver. Whatever happened before is not seen.
  virtual void start(rings::IoLoop& loop, std::uint32_t tag) = 0;
  // Empties the samples' rings into `sink`, and makes room in the sideband's.
  virtual void drain(Sink& sink) = 0;
  // Returns the time up to which the sink has every sample, given that up to which they were taken.
  virtual u64 settle(Sink& sink, u64 taken_until) {
    drain(sink);
    return taken_until;
  }
  // Stops taking samples, before the events are disabled.
  virtual void disarm() {}
  // Delivers all that is left, once the events are disabled.
  virtual void drain_everything(Sink& sink) { drain(sink); }

  [[nodiscard]] virtual Outcome outcome() const = 0;
  // The way from the BPF programs to the rings; null without them.
  [[nodiscard]] virtual KernelPipeline* kernel() { return nullptr; }
};

// Whether the kernel's count of each thread's faults tells what the pauses of a budget have hidden.
inline bool keeps_ledgers(const SourcePlan& plan, const Target& target,
                          const CaptureOptions& options) {
  return is_limited(options.budget) && target.cpus().empty() &&
         counts_page_faults(plan.events[0]) &&
         (plan.events.size() == 1 || plan.has(EventRole::fault_entry));
}

std::unique_ptr<Delivery> make_bpf_delivery(const DeliveryContext& context);
std::unique_ptr<Delivery> make_ring_delivery(const DeliveryContext& context);
std::unique_ptr<Delivery> make_spe_delivery(const DeliveryContext& context);

}  // namespace addrtop
