#pragma once

#include "model/sink.h"
#include "rings/bpf_ring.h"

namespace addrtop {

// Turns the records of BPF rings into batches: samples in place, and evicted slots as rows.
class RingReader {
 public:
  // Empties a ring, and returns how many samples its records stood for.
  u64 drain(rings::BpfRing& ring, Sink& sink) {
    u64 total = 0;
    std::size_t count = 0;
    rows_.clear();
    const auto take = [&](rings::Record record) {
      if (record.size() == sizeof(at_slot)) [[unlikely]] {
        const auto& slot = *reinterpret_cast<const at_slot*>(record.data());
        rows_.add_row(slot);
        total += slot.count;
      } else {
        const auto* sample = reinterpret_cast<const Sample*>(record.data());
        total += count_of(*sample);
        samples_[count++] = sample;
      }
    };
    ring.drain(take, [&] {
      if (count != 0) sink.on_samples(std::span(samples_).first(std::exchange(count, 0)));
      if (!rows_.empty()) sink.on_samples(rows_.batch());
      rows_.clear();
    });
    return total;
  }

 private:
  std::array<const Sample*, rings::BpfRing::batch_records> samples_{};
  SampleBuffer rows_;
};

}  // namespace addrtop
