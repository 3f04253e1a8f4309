#pragma once

#include "model/process_table.h"
#include "model/sink.h"

namespace addrtop {

// Holds samples and process events back until a checkpoint settles them, then passes them on in
// time order. It keeps `processes` at the time of the batch that it is passing on.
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
  void pass_on(std::size_t first, std::size_t last);

  ProcessTable& processes_;
  SampleBuffer held_;
  SampleBuffer spare_;
  std::vector<const Sample*> sorted_;
  std::vector<ProcessEvent> events_;
  u64 released_until_ = 0;
};

}  // namespace addrtop
