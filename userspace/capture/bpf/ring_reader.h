#pragma once

#include "bpf/bundle.h"
#include "model/sink.h"
#include "rings/bpf_ring.h"

namespace addrtop {

// How far a lane's bundles have been read. It goes from call to call of a RingReader.
struct BundlePlace {
  u32 number = 0;  // of the first that has not come through a ring
  u32 words = 0;   // of that bundle, which have been passed on from copies
};

// Turns the records of BPF rings into batches: bundles are unpacked, samples with extra words stay
// in place, and evicted slots become rows.
class RingReader {
 public:
  RingReader();
  RingReader(const RingReader&) = delete;
  RingReader& operator=(const RingReader&) = delete;

  // A lane is read in these three steps, so that a bundle which enters its ring meanwhile is missed
  // by none. The last two return how many samples they have passed on.

  // Copies the bundle that the lane's programs are filling.
  void copy_open_bundle(const at_bundle& open, BundlePlace place);
  // Reads a ring up to the position `end`, which must have been asked for after the copy.
  u64 drain(rings::BpfRing& ring, u64 end, BundlePlace& place, Sink& sink);
  // Passes on what is new in the copy.
  u64 drain_open_bundle(BundlePlace& place, Sink& sink);

 private:
  u64 pass_on_batch(rings::BpfRing::Cursor& cursor, BundlePlace& place, Sink& sink);

  // So many samples fit the first-level cache.
  static constexpr std::size_t batch_samples = 4 * std::size_t{AT_BUNDLE_SAMPLES};

  std::array<Sample, batch_samples> copies_{};
  std::array<const Sample*, batch_samples> each_copy_{};  // the batch where all are copies
  std::array<const Sample*, batch_samples> mixed_{};      // the batch where some stay in the ring
  SampleBuffer rows_;
  std::array<u64, AT_BUNDLE_WORDS> open_words_{};
  u64 open_progress_ = 0;  // that goes with open_words_
};

}  // namespace addrtop
