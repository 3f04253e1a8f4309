#pragma once

#include <sys/timerfd.h>

#include <algorithm>
#include <utility>

#include "model/clock.h"
#include "rings/unique_fd.h"

namespace addrtop {

// A descriptor that becomes readable at a time on the clock of now().
class Alarm {
 public:
  [[nodiscard]] int fd() const { return timer_.get(); }

  // The timer is set by a length of time, since in a time namespace its clock has another origin.
  void ring_at(u64 time) {
    if (std::exchange(time_, time) == time) return;
    const u64 length = std::max<u64>(time - std::min(time, now()), 1);
    const itimerspec when{.it_interval = {},
                          .it_value = {static_cast<time_t>(length / ns_per_second),
                                       static_cast<long>(length % ns_per_second)}};
    ::timerfd_settime(timer_.get(), 0, &when, nullptr);
  }

 private:
  rings::UniqueFd timer_ = rings::checked_fd(
      ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create");
  u64 time_ = 0;
};

}  // namespace addrtop
