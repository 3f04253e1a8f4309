#pragma once

#include <cmath>

#include "events/event_spec.h"

namespace addrtop::counting {

// Where the events of a term can count.
enum class Reach {
  everywhere,
  by_kind_of_core,  // one event for each kind, so a task is always under exactly one of them
  some_cores,
  uncore,  // beside the cores, and so for no task
};

// The sum of `events`, times `factor`. There are several for the kinds of core of a hybrid CPU, and
// for the boxes of an uncore PMU.
struct Term {
  std::vector<EventSpec> events;
  Reach reach = Reach::everywhere;
  int factor = 1;
};

// What one name asks for: an event, a sum of events, or the ratio of two sums.
struct Quantity {
  std::string name;
  std::string identity{};   // the same for all names of a preset; without the modifiers
  std::string modifiers{};  // with their colon
  std::string formula{};    // the events behind it on this host
  std::string unit{};
  double scale = 1;  // from counts to units
  std::vector<Term> terms{};
  std::vector<Term> divisor{};
  std::size_t group = 0;      // quantities of one group are measured at the same times
  bool is_user_only = false;  // for lack of privileges, not by request

  [[nodiscard]] bool is_ratio() const { return !divisor.empty(); }
  [[nodiscard]] bool is_uncore() const { return !terms.empty() && terms[0].reach == Reach::uncore; }
};

// A quantity over some stretch of time. The counts are scaled up to all of `time`.
struct Reading {
  u64 count = 0;
  u64 divisor = 0;        // of a ratio
  u64 time = 0;           // ns for which the target ran, summed over its threads or CPUs
  u64 measured_time = 0;  // the part of it in which the events had counters

  // A target that never ran caused no events, so that 0 is known.
  [[nodiscard]] bool is_known() const { return measured_time != 0 || time == 0; }
  [[nodiscard]] double share() const {
    return measured_time == time ? 1
                                 : static_cast<double>(measured_time) / static_cast<double>(time);
  }
};

constexpr Reading unmeasured{.time = 1};

// Scales a count from `part` of the time up to the `whole` of it.
inline u64 scaled_up(u64 count, u64 part, u64 whole) {
  if (part == 0 || part >= whole) return count;
  const long double scaled = std::round(static_cast<long double>(count) * whole / part);
  return scaled < 0x1p64L ? static_cast<u64>(scaled) : ~u64{0};
}

// Joins two stretches of time. One that was never measured is estimated from the other.
inline Reading operator+(const Reading& first, const Reading& second) {
  const u64 time = first.time + second.time;
  const u64 covered = (first.is_known() ? first.time : 0) + (second.is_known() ? second.time : 0);
  return {scaled_up(first.count + second.count, covered, time),
          scaled_up(first.divisor + second.divisor, covered, time), time,
          first.measured_time + second.measured_time};
}

// A reading's value in the quantity's unit; NaN if there is none.
inline double value_of(const Reading& reading, double scale, bool is_ratio) {
  if (!reading.is_known() || (is_ratio && reading.divisor == 0)) return NAN;
  const auto count = static_cast<double>(reading.count);
  return is_ratio ? count / static_cast<double>(reading.divisor) : count * scale;
}

}  // namespace addrtop::counting
