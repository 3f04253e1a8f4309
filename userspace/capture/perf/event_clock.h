#pragma once

#include <optional>

#include "events/event_spec.h"
#include "rings/perf_ring.h"

namespace addrtop {

// The clock of a run's samples. It is CLOCK_MONOTONIC, as in BPF, unless the hardware takes the
// times: batched PEBS and SPE have only perf's own clock, which no system call reads.
class EventClock {
 public:
  explicit EventClock(bool is_perfs_own);

  // Events that share a ring must share their clock.
  void apply_to(perf_event_attr& attr) const;

  // The present time, or a little earlier. On perf's clock a reading takes a short sleep, so call
  // it seldom.
  u64 now();

 private:
  EventSpec event_;
  std::optional<rings::PerfRing> switches_;
  u64 latest_ = 0;
};

}  // namespace addrtop
