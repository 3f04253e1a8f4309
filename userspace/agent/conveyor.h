#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "model/clock.h"
#include "model/sink.h"

namespace addrtop::agent {

// Runs the next sink, a TimeOrder, on a thread of its own. Unlike a Handoff it has a limit in bytes
// that includes process events, and keeps none of the memory that a backlog took. At the limit it
// waits, and the rings count what is lost. It throws what the next sink threw.
class Conveyor final : public Sink {
 public:
  explicit Conveyor(Sink& next) : next_(next) {}

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  struct Parcel {
    SampleBuffer samples;
    std::vector<ProcessEvent> events;
    std::optional<Checkpoint> checkpoint;
    std::size_t bytes = sizeof(Parcel);
  };

  void send(std::size_t most_waiting);
  void deliver(const std::stop_token& stop);

  Sink& next_;
  Parcel filling_;
  Cadence wakings_{225'000'000};
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Parcel> waiting_;
  std::size_t waiting_bytes_ = 0;  // with the parcel that is being delivered
  std::exception_ptr failure_;
  std::jthread thread_{[this](const std::stop_token& stop) { deliver(stop); }};
};

}  // namespace addrtop::agent
