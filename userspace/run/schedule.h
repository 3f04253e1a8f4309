#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "model/clock.h"

namespace addrtop {

// A part of a run that is sampled, in ns since the start.
struct TimeRange {
  u64 start = 0;
  u64 end = end_of_time;
};

// When a run turns its sampling on and off.
class Schedule {
 public:
  // `ranges` are in rising order, and none means the whole run. `duration` is of the sampled parts.
  Schedule(std::span<const TimeRange> ranges, std::optional<u64> duration, u64 started)
      : ranges_(ranges.empty() ? std::span(&whole_run, 1) : ranges),
        started_(started),
        left_(duration.value_or(end_of_time)),
        next_turn_(later(started, ranges_[0].start)) {
    if (ranges_[0].start == 0) turn(started);
  }

  [[nodiscard]] bool is_on() const { return on_since_.has_value(); }
  [[nodiscard]] bool is_over() const { return ranges_.empty() || left_ == 0; }
  [[nodiscard]] u64 next_turn() const { return next_turn_; }

  // Call it once `time` has reached next_turn().
  void turn(u64 time) {
    if (!on_since_) {
      on_since_ = time;
      next_turn_ = std::min(later(started_, ranges_[0].end), later(time, left_));
      return;
    }
    left_ -= std::min(left_, time - *on_since_);
    on_since_.reset();
    ranges_ = ranges_.subspan(1);
    if (!ranges_.empty()) next_turn_ = later(started_, ranges_[0].start);
  }

 private:
  static constexpr TimeRange whole_run{0, end_of_time};

  static u64 later(u64 time, u64 length) { return time + std::min(length, ~time); }

  std::span<const TimeRange> ranges_;  // the present one and those to come
  u64 started_;
  u64 left_;
  u64 next_turn_;
  std::optional<u64> on_since_;
};

}  // namespace addrtop
