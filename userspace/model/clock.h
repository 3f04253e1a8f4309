#pragma once

#include <ctime>

#include "model/integers.h"

namespace addrtop {

// The time in ns, by default on the clock of live samples.
inline u64 now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return static_cast<u64>(time.tv_sec) * ns_per_second + static_cast<u64>(time.tv_nsec);
}

// Says when a recurring job is due.
class Cadence {
 public:
  explicit Cadence(u64 period) : period_(period), next_(now() + period) {}

  bool is_due(u64 time) {
    if (time < next_) return false;
    next_ = time + period_;
    return true;
  }
  [[nodiscard]] u64 next() const { return next_; }

 private:
  u64 period_;
  u64 next_;
};

}  // namespace addrtop
