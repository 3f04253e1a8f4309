#pragma once

#include <functional>

#include "filter/filter.h"
#include "model/sink.h"
#include "rings/io_loop.h"

namespace addrtop {

// How heap objects get the names of their allocation sites.
struct AllocationOptions {
  u64 min_size = 1024;
  std::vector<std::string> wrappers{};  // functions whose callers are the sites
  u64 cost_limit = 20;                  // percent of the target's CPU time; 100 for none
};

// What sampling may cost. The captures that share one keep within it together.
struct Budget {
  double share = 0.01;  // of the target's CPU time

  // The captures add to these as they run.
  u64 interrupt_ns = 0;  // the estimated cost of interrupts and BPF
  u64 target_ns = 0;     // the CPU time that the cost is set against
  struct Governor;
  std::shared_ptr<Governor> governor{};
};

// How samples travel, whatever their source.
struct CaptureOptions {
  std::optional<Grouping> grouping;  // aggregate in the kernel
  std::optional<std::size_t> ring_size;
  u32 table_slots = 2048;
  ExtraState extra{};
  std::optional<AllocationOptions> allocations{};
  // These two must outlive the capture. It takes up a change of the threshold at each checkpoint.
  Budget* budget = nullptr;
  const at_threshold* changing_threshold = nullptr;
  // What the user should know, but that is no failure.
  std::function<void(const std::string&)> notify = [](const std::string& /*text*/) {};
  // With this, threads of their own may read BPF's rings, each into a sink that it makes at the
  // start. The capture's own sink then gets only a few of the samples, but the totals of all.
  std::function<std::shared_ptr<Sink>()> make_shard_sink{};
  std::optional<std::size_t> consumers{};  // how many of them; by default, as the CPUs need
};

// A source that is set up and ready to start. One thread calls all of this.
class Capture {
 public:
  virtual ~Capture() = default;

  // Adds what is known only once everything is set up.
  virtual void describe(RunInfo& /*info*/) {}
  // Takes the target's processes as they are, and follows them from here on; start() does it
  // otherwise. It is best done last, since nothing empties the rings before the start.
  virtual void meet_target() {}
  // From now on `loop` reports `tag` whenever drain() should be called.
  virtual void start(rings::IoLoop& loop, std::uint32_t tag) = 0;
  virtual void drain(Sink& sink) = 0;
  // Drains too, and ends with a checkpoint. Call it several times a second.
  virtual void checkpoint(Sink& sink) = 0;
  // As of the last of the two calls above.
  [[nodiscard]] virtual bool has_ended() const = 0;
  // Delivers everything that is left, then on_end().
  virtual void finish(Sink& sink) = 0;
};

}  // namespace addrtop
