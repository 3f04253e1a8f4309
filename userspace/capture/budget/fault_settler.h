#pragma once

#include <deque>

#include "capture/budget/fault_accounts.h"
#include "capture/capture.h"
#include "model/clock.h"
#include "sources/source_plan.h"
#include "system/target.h"

namespace addrtop {

// Holds samples of page faults back while a budget pauses their events, so that the faults after a
// process's last slice still have samples to go on. No sample is moved, and checkpoints wait for
// the held ones. Faults that no slice met go on a blank sample, which has only a task and a period.
class FaultSettler final : public CaptureStage {
 public:
  struct Setup {
    FaultAccounts::Source source;
    std::function<std::optional<Thinning>()> thinning;
    std::function<u64()> clock = [] { return now(); };
    u64 least_period = 1;  // of a sample with a weight of one
    bool is_by_thread = false;
    bool has_latencies = false;
    bool has_filter = false;  // nobody can tell whether a blank sample would pass it
  };

  FaultSettler(const Budget& budget, Setup setup, Sink& next)
      : CaptureStage(next),
        budget_(budget),
        setup_(std::move(setup)),
        accounts_(setup_.source, setup_.least_period, setup_.has_filter) {}

  // Call it just before the first sample, with the target's processes or threads.
  void start(std::span<const u32> ids) { accounts_.open(ids, setup_.clock()); }
  // Call it as the events stop for good, before their last samples are drained.
  void stop() { accounts_.stop(setup_.clock(), setup_.thinning()); }

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  // The samples that came between two checkpoints.
  struct Parcel {
    SampleBuffer samples;
    std::size_t bytes = 0;
    u64 earliest = end_of_time;
    u64 latest = 0;
    bool has_weights = false;
  };
  // A thread's samples in one slice.
  struct Sighting {
    u64 periods = 0;
    u64 samples = 0;
    u64 last_period = 0;
  };

  [[nodiscard]] bool is_final(const Sample& sample) const;
  [[nodiscard]] u32 id_of(const Sample& sample) const {
    return setup_.is_by_thread ? sample.tid : sample.pid;
  }
  [[nodiscard]] bool is_oldest_due(u64 time) const;
  void make_room();
  void seal_parcel();
  void tell_missed_faults(u64 time);
  void release_oldest();
  void find_sightings(SampleBatch batch);

  const Budget& budget_;
  Setup setup_;
  FaultAccounts accounts_;
  Parcel filling_;
  std::deque<Parcel> parcels_;
  std::size_t held_bytes_ = 0;
  u64 held_samples_ = 0;
  u64 told_time_ = 0;    // by the last checkpoint
  u64 told_faults_ = 0;  // the periods of all that was passed on
  u64 blank_samples_ = 0;
  u64 blank_faults_ = 0;
  u64 last_slow_at_ = 0;  // the time of the latest slow fault
  u64 next_tidying_ = 0;
  SampleBuffer leaving_;
  std::vector<Sighting> sightings_;
  std::vector<std::size_t> sighting_of_;                 // by sample
  std::unordered_map<u32, std::size_t> last_sightings_;  // by thread
};

// Whether a run's faults are settled. Where they are, its samples must all come singly.
bool settles_faults(const SourcePlan& plan, const Target& target, const CaptureOptions& options);

// What makes up for the counts that go away with their processes.
struct LastCounts {
  Members* endings;            // null where BPF does not tell them
  std::function<u64()> total;  // of the whole target, for want of those
  const Filter& filter;
};

// Counts from /proc. Both pointers may be null.
FaultAccounts::Source live_fault_counts(bool is_by_thread, const Command* command,
                                        KernelPipeline* kernel, LastCounts last_counts);

}  // namespace addrtop
