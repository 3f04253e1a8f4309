#pragma once

#include <atomic>

#include "capture/bpf/bpf_object.h"
#include "capture/bpf/ring_reader.h"
#include "capture/bpf/table_collector.h"
#include "capture/capture.h"

namespace addrtop {

class RingShard;
struct WeightFactors;

// The way from the BPF programs to a sink, which live sources and replay share.
class KernelPipeline {
 public:
  struct Layout {
    std::vector<Program> programs;
    std::vector<u32> lanes;
    u32 lane_limit = 1;
    std::optional<u64> most_bytes_a_second{};  // of one lane, where the events' periods tell
    at_settings settings{};                    // only what depends on the source
    bool outruns_reader = false;               // the programs do not wait for room in a ring
    bool has_many_hits = false;  // enough to repay the time that shortcuts take to load
    const BpfObject* members_from = nullptr;
  };

  KernelPipeline(const CaptureOptions& options, const Filter& filter, Layout layout);
  KernelPipeline(const KernelPipeline&) = delete;
  KernelPipeline& operator=(const KernelPipeline&) = delete;
  ~KernelPipeline();

  [[nodiscard]] BpfObject& object() { return object_; }

  // Has threads of their own read the rings, each into a sink from `make_sink`. The capture's own
  // sink then gets only a few of the samples, but the totals of all. Call it before watch_rings().
  void start_shards(const std::function<std::shared_ptr<Sink>()>& make_sink);
  // The samples that shards keep to themselves pass no stage, so they are scaled there. Null ends
  // it.
  void scale_in_shards(const std::shared_ptr<const WeightFactors>& factors);
  // From now on each checkpoint takes up `latency` as the filter's threshold; 0 is none.
  void follow_threshold(const std::atomic<u64>& latency) { changing_threshold_ = &latency; }
  void watch_rings(rings::IoLoop& loop, std::uint32_t tag);
  // Gives `lane` a ring, if it has none yet.
  void add_lane(u32 lane);
  void drain(Sink& sink);
  // Whether each sample that the programs have begun is filtered, lost or drained.
  [[nodiscard]] bool is_caught_up() const;
  // Takes the time up to which the programs have handled every sample, and returns the time up to
  // which the sink has them.
  u64 settle(Sink& sink, u64 handled_until);
  // Empties the tables and the rings, once no program will start any more.
  void drain_everything(Sink& sink);
  // Clears all counts and samples, as if no program had run. None may be running.
  void forget_samples();

  [[nodiscard]] Totals totals() const;
  // One of the counters, summed over the lanes.
  [[nodiscard]] u64 sum(__u64 at_counters::*counter) const;
  [[nodiscard]] u64 program_runs() const { return sum(&at_counters::runs); }
  [[nodiscard]] u64 open_faults() const;

 private:
  // Counts the samples that reach the sink, so that `kept` is never a claim.
  class Counter;

  void hear_shards(Sink& sink, u64 settled_time);

  RingTable::Sizes ring_sizes_;
  BpfObject object_;
  rings::IoLoop* loop_ = nullptr;
  std::uint32_t tag_ = 0;
  const std::atomic<u64>* changing_threshold_ = nullptr;
  std::optional<TableCollector> tables_;
  RingReader reader_;

  std::optional<std::size_t> consumers_;
  Notify notify_;
  bool recovers_addresses_;
  std::vector<std::unique_ptr<RingShard>> shards_;
  std::size_t sharded_rings_ = 0;  // the first so many; we read the rings of later CPUs
  u64 kept_ = 0;
  bool is_drained_ = false;
};

}  // namespace addrtop
