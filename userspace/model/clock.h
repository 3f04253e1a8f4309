#pragma once

#include <atomic>
#include <ctime>

#include "model/integers.h"

namespace addrtop {

// How far this process's CLOCK_MONOTONIC is ahead of the kernel's: see system/time_namespace.h.
inline std::atomic<u64> own_clock_shift = 0;

inline u64 nanoseconds_of(const timespec& time) {
  return static_cast<u64>(time.tv_sec) * ns_per_second + static_cast<u64>(time.tv_nsec);
}

// The time in ns on one of this process's clocks.
inline u64 now(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return nanoseconds_of(time);
}

// The kernel's own monotonic time, which live samples have. Inside a time namespace no system call
// takes it, so timers must be relative.
inline u64 now() { return now(CLOCK_MONOTONIC) - own_clock_shift.load(std::memory_order_relaxed); }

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
