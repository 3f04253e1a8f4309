#pragma once

#include <set>

#include "capture/allocs/named_blocks.h"
#include "capture/allocs/probed_processes.h"
#include "capture/allocs/site_names.h"
#include "capture/capture.h"
#include "pipeline/time_order.h"
#include "symbols/named_processes.h"

namespace addrtop::allocs {

// Adds the starts and ends of heap blocks to a live run, ahead of the checkpoint that settles them.
// Takes out the samples that fell in the probes.
class HeapStage final : public CaptureStage {
 public:
  HeapStage(const CaptureOptions& options, const RunInfo& info, bool sees_start_up, Sink& next);

  [[nodiscard]] ProbedProcesses& probed() { return probed_; }
  void watch(rings::IoLoop& loop, std::uint32_t tag) override {
    loop.watch(programs_.ring().fd(), tag);
  }
  void poll() override;

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  struct InOrder final : Sink {
    explicit InOrder(HeapStage& owner) : stage(owner) {}
    void on_samples(SampleBatch batch) override { stage.follow(batch); }
    void on_process_event(const ProcessEvent& event) override { stage.follow_process(event); }

    HeapStage& stage;
  };

  struct Span {
    u64 from;
    u64 until;
  };

  void follow(SampleBatch batch);
  [[nodiscard]] bool fell_in_probe(const Sample& sample) const;
  [[nodiscard]] Totals without_own_samples(Totals totals) const;
  void follow_block(const Sample& record);
  void follow_process(const ProcessEvent& event);
  void check_cost();
  // Ends may be missing between the two times.
  void distrust(u64 from, u64 until);
  void drop_distrusted_names(u64 time);
  // Once the probes have stopped, ends or marks the names of blocks whose frees will go unseen.
  void review_survivors(u64 time);
  void drop_names(u32 pid, u64 time);

  u64 cost_limit_;
  u64 start_up_allowance_;  // what is left of it, in ns of CPU time
  bool samples_probes_;
  Notify notify_;
  ProbePrograms programs_;
  NamedProcesses named_;
  const ProcessTable& processes_ = named_.table();
  ProbedProcesses probed_{programs_, named_.table()};
  SiteNames sites_;
  InOrder in_order_{*this};
  TimeOrder order_{named_.table(), in_order_};
  NamedBlocks blocks_;
  std::optional<u64> stop_time_;                 // from which on frees may go unseen
  std::set<std::pair<u32, u64>> mapped_blocks_;  // at that time, by pid and address
  bool has_reviewed_survivors_ = false;
  std::vector<const Sample*> passing_;
  u64 held_samples_ = 0;
  u64 own_samples_ = 0;
  std::optional<Span> coming_gap_;
  u64 distrusted_until_ = 0;
  u64 latest_record_ = 0;
  u64 settled_time_ = 0;
  u64 lost_process_events_ = 0;
  std::string detach_notice_;
};

}  // namespace addrtop::allocs
