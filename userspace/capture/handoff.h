#pragma once

#include <future>

#include "model/sink.h"

namespace addrtop {

// Runs the next sink on another thread, so that the rings are read while it loads debug
// information. Between two checkpoints it keeps no order, so the next sink is a TimeOrder. If that
// falls far behind, this waits, and the rings count what is lost.
class Handoff final : public Sink {
 public:
  explicit Handoff(Sink& next) : next_(next) {}

  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) filling_.samples.add(*sample);
    if (filling_.samples.size() >= most_waiting) hand_over();
  }

  void on_process_event(const ProcessEvent& event) override { filling_.events.push_back(event); }

  void on_checkpoint(const Checkpoint& checkpoint) override {
    filling_.checkpoint = checkpoint;
    if (!work_.valid() || work_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
      hand_over();
  }

  void on_end(const Outcome& outcome) override {
    hand_over();
    work_.get();
    next_.on_end(outcome);
  }

 private:
  static constexpr std::size_t most_waiting = std::size_t{1} << 18;

  struct Parcel {
    SampleBuffer samples;
    std::vector<ProcessEvent> events;
    std::optional<Checkpoint> checkpoint;
  };

  // Throws what the next sink threw.
  void hand_over() {
    if (work_.valid()) work_.get();
    std::swap(filling_, handed_);
    work_ = std::async(std::launch::async, [this] {
      for (const ProcessEvent& event : handed_.events) next_.on_process_event(event);
      if (!handed_.samples.empty()) next_.on_samples(handed_.samples.batch());
      if (handed_.checkpoint) next_.on_checkpoint(*handed_.checkpoint);
      handed_.events.clear();
      handed_.samples.clear();
      handed_.checkpoint.reset();
    });
  }

  Sink& next_;
  Parcel filling_;
  Parcel handed_;
  std::future<void> work_;
};

}  // namespace addrtop
