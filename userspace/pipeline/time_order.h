#pragma once

#include "model/process_table.h"
#include "model/sink.h"

namespace addrtop {

// Holds samples and process events back until a checkpoint settles them, then passes them on in
// time order. It keeps `processes` at the time of the batch that it is passing on. Past a limit on
// what it holds it gives up the older half, and warns if that broke the order.
class TimeOrder final : public Stage {
 public:
  TimeOrder(ProcessTable& processes, Sink& next) : Stage(next), processes_(processes) {}

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  void sort_held();
  void release_until(u64 time);
  void release_early(u64 time);
  [[nodiscard]] bool is_worth_releasing(u64 time) const;
  void apply_and_pass_on(const ProcessEvent& event);
  void pass_on(std::size_t first, std::size_t last);

  ProcessTable& processes_;
  SampleBuffer held_;
  SampleBuffer spare_;
  std::vector<const Sample*> sorted_;
  std::vector<ProcessEvent> events_;
  std::size_t sample_bytes_ = 0;
  std::size_t event_bytes_ = 0;
  u64 released_until_ = 0;
  bool holds_settled_ = false;  // as when the millions of branches of a trace all have one time
  u64 released_early_until_ = 0;
  u64 too_late_ = 0;
  // The size and the due time of what the last release left behind, if that was much.
  std::size_t backlog_ = 0;
  u64 backlog_due_ = 0;
};

}  // namespace addrtop
