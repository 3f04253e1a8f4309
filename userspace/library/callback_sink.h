#pragma once

#include <addrtop/sampling.h>

#include "model/sink.h"

namespace addrtop::library {

// The word for a value; null for an unknown value.
const char* level_name(u32 level);

// Hands samples to the program, a fixed number at a time.
class CallbackSink final : public Sink {
 public:
  // Only with `tells_events` does a sample keep its event's number. `time_shift` brings the
  // samples' times to the program's clock.
  CallbackSink(addrtop_callback callback, void* context, std::size_t batch, bool tells_events,
               u64 time_shift)
      : callback_(callback),
        context_(context),
        batch_(batch),
        tells_events_(tells_events),
        time_shift_(time_shift) {}

  void on_samples(SampleBatch batch) override;
  void on_end(const Outcome& /*outcome*/) override { flush(); }

  // However few there are.
  void flush();
  // Whether the callback has thrown since the last time.
  bool take_thrown() { return std::exchange(has_thrown_, false); }

  struct Delivered {
    addrtop_sample portable;
    const Sample* original;
  };

 private:
  addrtop_callback callback_;
  void* context_;
  std::size_t batch_;
  bool tells_events_;
  u64 time_shift_;
  bool has_thrown_ = false;
  SampleBuffer waiting_;
  std::vector<Delivered> delivered_;
  std::vector<const addrtop_sample*> pointers_;
};

}  // namespace addrtop::library
