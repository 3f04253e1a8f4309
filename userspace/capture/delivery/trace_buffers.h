#pragma once

#include "capture/perf/ring_set.h"
#include "events/perf_event.h"
#include "formats/perf/records.h"

namespace addrtop {

// The buffers round which Intel PT writes for ever, and from which the kernel copies into samples.
class TraceBuffers {
 public:
  // Intel PT admits no idle event beside the real ones, so the first on each CPU owns the buffer.
  void connect(const OpenEvent& tracer) {
    const auto cpu = static_cast<u32>(tracer.site.cpu);
    if (buffers_.contains(cpu)) return notices_.connect(tracer.fd.get(), cpu);
    const rings::PerfRing& ring =
        notices_.add_own_ring_of(tracer.fd.get(), cpu, 2 * rings::page_size());
    try {
      buffers_.try_emplace(cpu, ring, 4 * rings::page_size(),
                           rings::SharedMemory::Access::read_only);
    } catch (const std::system_error& error) {
      throw cannot_lock_memory(error);
    }
  }

  // A buffer keeps its event alive, and the kernel would refuse another in that one's place.
  void release(const OpenEvent& tracer) {
    buffers_.erase(static_cast<u32>(tracer.site.cpu));
    notices_.by_cpu().erase(static_cast<u32>(tracer.site.cpu));
  }
  void clear() {
    buffers_.clear();
    notices_.by_cpu().clear();
  }

  // From Linux 6.16 on, only a group's leader tells of throttling.
  void count_throttling(perf::LossTally& losses) {
    for (auto& [cpu, ring] : notices_.by_cpu()) {
      ring.drain([&losses](Bytes bytes) {
        if (const perf::Record record(bytes); record.type != PERF_RECORD_LOST)
          losses.count(record, {});
      });
    }
  }

 private:
  RingSet notices_;
  std::map<u32, rings::AuxRing> buffers_;
};

}  // namespace addrtop
