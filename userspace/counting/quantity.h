#pragma once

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

}  // namespace addrtop::counting
