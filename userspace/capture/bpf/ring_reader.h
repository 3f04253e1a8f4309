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
    ring.drain([&](std::span<const rings::Record> records) {
      std::size_t count = 0;
      rows_.clear();
      for (const rings::Record record : records) {
        if (record.size() == sizeof(at_slot)) {
          const auto& slot = *reinterpret_cast<const at_slot*>(record.data());
          rows_.add_row(slot);
          total += slot.count;
        } else {
          samples_[count] = reinterpret_cast<const Sample*>(record.data());
          total += count_of(*samples_[count++]);
        }
      }
      if (count != 0) sink.on_samples(std::span(samples_).first(count));
      if (!rows_.empty()) sink.on_samples(rows_.batch());
    });
    return total;
  }

 private:
  std::array<const Sample*, rings::BpfRing::batch_records> samples_{};
  SampleBuffer rows_;
};

}  // namespace addrtop
