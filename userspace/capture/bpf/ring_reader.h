#pragma once

#include "model/sink.h"
#include "rings/bpf_ring.h"

namespace addrtop {

// Turns the records of BPF rings into batches: brief ones are filled up, samples with extra words
// stay in place, and evicted slots become rows.
class RingReader {
 public:
  RingReader();
  RingReader(const RingReader&) = delete;
  RingReader& operator=(const RingReader&) = delete;

  // Reads a ring up to the position `end`, and returns how many samples its records stood for.
  // `last_whole` is what the lane's brief records leave out, and goes from call to call.
  u64 drain(rings::BpfRing& ring, u64 end, Sample& last_whole, Sink& sink);

 private:
  u64 pass_on_batch(rings::BpfRing::Cursor& cursor, Sample& last_whole, Sink& sink);

  // So many samples fit the first-level cache.
  static constexpr std::size_t batch_records = 256;

  std::array<Sample, batch_records> copies_{};
  std::array<const Sample*, batch_records> each_copy_{};  // the batch where all are copies
  std::array<const Sample*, batch_records> mixed_{};      // the batch where some stay in the ring
  SampleBuffer rows_;
};

}  // namespace addrtop
