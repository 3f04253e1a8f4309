#pragma once

#include "capture/capture.h"

namespace addrtop {

// A capture whose samples pass through a stage. The stage is made for a sink that is not known
// until each call, and so writes to onward().
class StagedCapture : public Capture {
 public:
  explicit StagedCapture(std::unique_ptr<Capture> raw) : raw_(std::move(raw)) {}

  void describe(RunInfo& info) override { raw_->describe(info); }
  void meet_target() override { raw_->meet_target(); }
  void start(rings::IoLoop& loop, std::uint32_t tag) override { raw_->start(loop, tag); }
  void drain(Sink& sink) override { raw_->drain(toward(sink)); }
  void checkpoint(Sink& sink) override { raw_->checkpoint(toward(sink)); }
  [[nodiscard]] bool has_ended() const override { return raw_->has_ended(); }
  void finish(Sink& sink) override { raw_->finish(toward(sink)); }

 protected:
  Sink& onward() { return onward_; }
  virtual Sink& stage() = 0;

 private:
  struct Onward final : Sink {
    void on_samples(SampleBatch batch) override { sink->on_samples(batch); }
    void on_process_event(const ProcessEvent& event) override { sink->on_process_event(event); }
    void on_checkpoint(const Checkpoint& checkpoint) override { sink->on_checkpoint(checkpoint); }
    void on_end(const Outcome& outcome) override { sink->on_end(outcome); }

    Sink* sink = nullptr;
  };

  Sink& toward(Sink& sink) {
    onward_.sink = &sink;
    return stage();
  }

  std::unique_ptr<Capture> raw_;
  Onward onward_;
};

}  // namespace addrtop
