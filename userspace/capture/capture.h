#pragma once

#include <algorithm>
#include <functional>

#include "filter/filter.h"
#include "model/message.h"
#include "model/sink.h"
#include "pipeline/pipeline.h"
#include "rings/io_loop.h"
#include "system/command.h"

namespace addrtop {

class Capture;
class Gate;
class KernelPipeline;

// A sample has its time a moment before it has its place in a ring.
constexpr u64 time_in_flight = 10'000'000;

// How heap objects get the names of their allocation sites.
struct AllocationOptions {
  u64 min_size = 1024;
  std::vector<std::string> wrappers{};  // functions whose callers are the sites
  u64 cost_limit = 20;                  // percent of the target's CPU time; 100 for none
};

// What sampling may cost. The captures that share one keep within it together.
struct Budget {
  double share = 0.01;  // of the target's CPU time
  // How long samples of page faults may wait for their weights. It may change during a run.
  u64 longest_hold = ns_per_second;
  // Somebody waits for the results. Only the latest samples are then held for over a second, and a
  // slow fault ends the wait.
  bool is_watched = true;

  // The captures add to both times as they run.
  u64 interrupt_ns = 0;  // the estimated cost of interrupts and BPF
  u64 target_ns = 0;     // the CPU time that the cost is set against
  struct Governor;
  std::shared_ptr<Governor> governor{};
};

// By then a slice has met a program that still faults, or the pauses have ended.
inline constexpr u64 longest_useful_hold = 5 * ns_per_second;

// Whether a budget, which may be null, can lower the rate at all.
inline bool is_limited(const Budget* budget) { return budget != nullptr && budget->share < 1; }

// What is asked of the kernel about the pages that samples fall on.
struct PageLookups {
  // A ration bounds the cost at high rates, and leaves the other samples without an answer.
  enum class Effort { none, rationed, full };

  Effort sizes = Effort::none;
  Effort nodes = Effort::none;
  // Rather than hold up the rings, it does without an answer that is slow to come. Only for
  // rations.
  bool is_hurried = false;

  [[nodiscard]] bool has_any() const { return sizes != Effort::none || nodes != Effort::none; }
};

// Whether only a look-up in userspace can tell the field for every source and kernel.
inline bool is_looked_up(Field field) { return field == Field::pagesize || field == Field::node; }

// How samples travel, whatever their source.
struct CaptureOptions {
  std::optional<Grouping> grouping;  // aggregate in the kernel
  std::optional<std::size_t> ring_size;
  u32 table_slots = 2048;

  std::optional<AllocationOptions> allocations{};
  // A budget or a gate must outlive the capture, which pauses its events as they say.
  Budget* budget = nullptr;
  Gate* gate = nullptr;
  bool is_delayed = false;  // nothing is sampled until Capture::switch_sampling()
  // An earlier capture of the same target, with the same budget. Where their sources allow it, the
  // two hear of processes once for both; see Capture::gather().
  Capture* sibling = nullptr;
  // How long a kernel sample may wait for its type, in ns. With 0 none is looked for, which spares
  // a thread and some megabytes.
  u64 wait_for_kernel_types = 0;
  // Whether to gather what reports need to judge memory: the sizes and nodes of pages, within a
  // ration, and what the sampled processes use.
  bool describes_memory = false;
  // Whether the sink names addresses by their mappings or symbols. If not, the hooks and look-ups
  // that only names need are spared.
  bool names_addresses = true;
  // The rings' reader does little more than store small samples, so the rings may start small.
  bool has_quick_reader = false;
  // The events cannot go on the target's tasks, so BPF will have to pick it out on every CPU.
  bool expects_restless_target = false;
  // What the user should know, but that is no failure.
  Notify notify = [](const Message& /*message*/) {};
  // KernelPipeline::start_shards() will be called, so descriptors are kept free for its threads.
  bool is_sharded = false;
  std::optional<std::size_t> consumers{};  // how many shards; by default, as the CPUs need
};

// Whether the kernel's tables can count by `keys`. Rows could not be filtered any further, and the
// tables do not see a change of what an address means.
inline bool kernel_can_count(const Fields& keys, const Filter& filter) {
  return !filter.needs_userspace() && std::ranges::none_of(keys, changes_unseen) &&
         std::ranges::none_of(keys, is_looked_up);
}

// A source that is set up and ready to start. One thread calls all of this.
class Capture {
 public:
  virtual ~Capture() = default;

  // The way from the BPF programs to the rings; null on the mmap path.
  [[nodiscard]] virtual KernelPipeline* kernel() = 0;
  // Takes the target's processes as they are, and follows them from here on; start() does it
  // otherwise. It is best done last, since nothing empties the rings before the start.
  virtual void meet_target() {}
  // From now on `loop` reports `tag` whenever drain() should be called.
  virtual void start(rings::IoLoop& loop, std::uint32_t tag) = 0;
  virtual void drain(Sink& sink) = 0;
  // Pauses or resumes a live capture that has no budget or gate. Processes are followed meanwhile.
  virtual void switch_sampling(bool /*on*/) {}
  // Takes in the samples so far, which decide what processes the next checkpoint tells of. Call it
  // on all siblings before checkpoint() or finish() on any of them.
  virtual void gather(Sink& /*sink*/) {}
  // Drains too, and ends with a checkpoint. Call it at least twice a second, and ten times while
  // is_pressed().
  virtual void checkpoint(Sink& sink) = 0;
  // Whether much is waiting for a checkpoint, or could be lost before a late one.
  [[nodiscard]] virtual bool is_pressed() const { return false; }
  // Whether the target had ended at the last checkpoint.
  [[nodiscard]] virtual bool has_ended() const = 0;
  // Delivers everything that is left, then on_end().
  virtual void finish(Sink& sink) = 0;
};

// A stage inside a capture. Some have input of their own beside the samples.
class CaptureStage : public Stage {
 public:
  using Stage::Stage;

  // From now on `loop` reports `tag` whenever poll() should be called.
  virtual void watch(rings::IoLoop& /*loop*/, std::uint32_t /*tag*/) {}
  virtual void poll() {}
  // Whether it has such input now. That must be read often, and may speak of any thread.
  [[nodiscard]] virtual bool has_input() const { return false; }
};

// A live run or a replay that has been planned and checked, and opens no event until asked.
class CaptureSource {
 public:
  CaptureSource() = default;
  CaptureSource(const CaptureSource&) = delete;
  CaptureSource& operator=(const CaptureSource&) = delete;
  virtual ~CaptureSource() = default;

  // The times and the grouping are there only after open().
  [[nodiscard]] virtual const RunInfo& info() const = 0;
  [[nodiscard]] virtual const Filter& filter() const = 0;
  // What the capture leaves to its pipeline.
  [[nodiscard]] virtual Supply supply() const = 0;
  // This object and `command`, which may be null and is not started, must outlive the capture.
  virtual std::unique_ptr<Capture> open(Command* command, const CaptureOptions& options) = 0;
};

}  // namespace addrtop
