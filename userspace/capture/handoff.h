#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "model/sink.h"

namespace addrtop {

// Runs the next sink on another thread, so that the rings are read while it loads debug
// information. Between two checkpoints it keeps no order, so the next sink is a TimeOrder. If that
// falls far behind, this waits, and the rings count what is lost.
class Handoff final : public Sink {
 public:
  explicit Handoff(Sink& next);
  ~Handoff() override;

  // These throw what the next sink threw.
  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override { filling_.events.push_back(event); }
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  struct Parcel {
    SampleBuffer samples;
    std::vector<ProcessEvent> events;
    std::optional<Checkpoint> checkpoint;
  };

  void wait_until_idle();
  void hand_over();
  void set_busy(bool is_busy);
  void work();

  Sink& next_;
  Parcel filling_;
  Parcel handed_;  // this and the failure are the worker's while it is busy
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> is_busy_ = false;
  bool is_closing_ = false;
  std::thread worker_;
};

}  // namespace addrtop
