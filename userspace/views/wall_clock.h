#pragma once

#include <fmt/format.h>

#include "model/clock.h"
#include "model/run.h"

namespace addrtop {

// Turns the times of a run's samples into ns since 1970.
class WallClock {
 public:
  // Nothing if the run does not tell when it began.
  static std::optional<WallClock> of(const RunInfo& info, bool is_live) {
    if (!info.start_time || !info.start_wall_time) return {};
    return WallClock(*info.start_wall_time - *info.start_time, is_live);
  }

  [[nodiscard]] u64 at(u64 time) const { return time + offset_; }

  // A live run follows the system's clock when that is set, or the host was suspended.
  void follow_steps() {
    constexpr u64 least_step = 100'000'000;  // less may be a preemption between the two readings
    if (!is_live_) return;
    const u64 step = system_offset() - system_offset_;
    if (std::min(step, -step) < least_step) return;
    system_offset_ += step;
    offset_ += step;
  }

 private:
  WallClock(u64 offset, bool is_live) : offset_(offset), is_live_(is_live) {}

  static u64 system_offset() { return now(CLOCK_REALTIME) - now(); }

  u64 offset_;
  bool is_live_;
  u64 system_offset_ = system_offset();
};

// Writes wall-clock times. It looks at the calendar once for each second.
class Calendar {
 public:
  // "2025-03-01 14:03:22.123456"
  void append_local(std::string& out, u64 time) {
    fmt::format_to(std::back_inserter(out), "{}.{:06}", second_of(time, true),
                   time % ns_per_second / 1000);
  }

  // "2025-03-01T13:03:22.123456789Z"; valid until the next call.
  std::string_view iso(u64 time) {
    iso_.clear();
    fmt::format_to(std::back_inserter(iso_), "{}.{:09}Z", second_of(time, false),
                   time % ns_per_second);
    return iso_;
  }

  // "2025-03-01 14:03:22"; likewise.
  std::string_view local_second(u64 time) { return second_of(time, true); }

 private:
  std::string_view second_of(u64 time, bool is_local) {
    const std::pair wanted{static_cast<std::time_t>(time / ns_per_second), is_local};
    if (std::exchange(second_, wanted) != wanted) {
      std::tm parts{};
      is_local ? ::localtime_r(&wanted.first, &parts) : ::gmtime_r(&wanted.first, &parts);
      length_ = std::strftime(text_.data(), text_.size(), is_local ? "%F %T" : "%FT%T", &parts);
    }
    return {text_.data(), length_};
  }

  std::pair<std::time_t, bool> second_{-1, false};
  std::array<char, 32> text_{};
  std::size_t length_ = 0;
  std::string iso_;
};

}  // namespace addrtop
