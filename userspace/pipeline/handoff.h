#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "model/clock.h"
#include "model/sink.h"

namespace addrtop {

// Runs the next sink on another thread, so that the rings are read while it loads debug
// information. Between two checkpoints it keeps no order, so the next sink is a TimeOrder. If that
// falls far behind, this waits, and the rings count what is lost.
class Handoff final : public Sink {
 public:
  // At most `most_waiting` bytes wait while as many are worked on. Unless many do, the thread is
  // woken only every `pause` ns.
  Handoff(std::size_t most_waiting, u64 pause, Sink& next);
  ~Handoff() override;

  // The five calls below throw what the next sink threw.
  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;
  // Returns when the next sink has had everything.
  void catch_up();

 private:
  struct Parcel {
    SampleBuffer samples;
    std::vector<ProcessEvent> events;
    std::optional<Checkpoint> checkpoint;
    std::size_t bytes = 0;
  };

  void hand_over_if_full();
  void wait_until_idle();
  void hand_over();
  void set_busy(bool is_busy);
  void work();

  Sink& next_;
  std::size_t most_waiting_;
  Cadence wakings_;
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
