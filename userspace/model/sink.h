#pragma once

#include <functional>

#include "model/process_event.h"
#include "model/run.h"
#include "model/sample.h"

namespace addrtop {

struct Checkpoint {
  Totals totals;
  u64 settled_time = 0;  // nothing earlier than this is still to come
};

// Receives a run. Samples and process events arrive in no particular order; see TimeOrder.
class Sink {
 public:
  virtual ~Sink() = default;
  // The batch expires when the call returns.
  virtual void on_samples(SampleBatch batch) = 0;
  virtual void on_process_event(const ProcessEvent& /*event*/) {}
  virtual void on_checkpoint(const Checkpoint& /*checkpoint*/) {}
  virtual void on_end(const Outcome& /*outcome*/) {}
};

// Sinks that take samples in any order, in the place of another sink.
struct SinkShards {
  // Gives the calling thread a sink of its own, or null if there is none.
  std::function<Sink*()> of_this_thread{};
  // The fields that neither they nor that other sink read, which may be left 0. These are among
  // AT_HAS_IP, AT_HAS_TID, AT_HAS_CPU and AT_HAS_CGROUP.
  u32 unread_fields = 0;
};

// A sink that passes on whatever it does not override.
class Stage : public Sink {
 public:
  explicit Stage(Sink& next) : next_(next) {}
  void on_samples(SampleBatch batch) override { next_.on_samples(batch); }
  void on_process_event(const ProcessEvent& event) override { next_.on_process_event(event); }
  void on_checkpoint(const Checkpoint& checkpoint) override { next_.on_checkpoint(checkpoint); }
  void on_end(const Outcome& outcome) override { next_.on_end(outcome); }

 private:
  Sink& next_;
};

}  // namespace addrtop
