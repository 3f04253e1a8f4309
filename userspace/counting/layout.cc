#include "counting/layout.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace addrtop::counting {
namespace {

Reading sum_of(std::span<const std::size_t> events, std::span<const RawCount> counts,
               bool share_their_time) {
  RawCount sum;
  u64 shortest = end_of_time;
  for (const std::size_t event : events) {
    const RawCount& count = counts[event];
    if (count.is_broken) return unmeasured;
    sum.value += count.value;
    sum.enabled += count.enabled;
    sum.running += count.running;
    shortest = std::min(shortest, count.enabled);
  }
  // They start and stop one after another. With the shortest, a task that stays on one kind of
  // core is never scaled.
  const u64 time = std::max(share_their_time ? shortest : sum.enabled, sum.running);
  return {scaled_up(sum.value, sum.running, time), 0, time, sum.running};
}

}  // namespace

Layout::Layout(std::span<const Quantity> quantities) {
  for (const Quantity& quantity : quantities) {
    std::vector<Part> parts;
    for (const std::vector<Term>* sum : {&quantity.terms, &quantity.divisor}) {
      for (const Term& term : *sum) {
        Part part{{}, term.reach, term.factor, sum == &quantity.divisor};
        for (const EventSpec& event : term.events) {
          part.events.push_back(place(event, term.reach, quantity.group));
        }
        parts.push_back(std::move(part));
      }
    }
    is_plain_ = is_plain_ && groups_.size() == 1 && parts.size() == 1 && parts[0].factor == 1 &&
                parts[0].events == std::vector{formulas_.size()};
    formulas_.push_back(std::move(parts));
  }
}

// The kernel keeps a group to one PMU, which software events may join.
std::size_t Layout::place(const EventSpec& event, Reach reach, std::size_t group_number) {
  auto group = std::ranges::find_if(groups_, [&](const Group& other) {
    const EventSpec& leader = events_[other.members[0]];
    return other.number == group_number && other.reach == reach && leader.cpus == event.cpus &&
           (reach != Reach::uncore || leader.attr.type == event.attr.type);
  });
  if (group == groups_.end()) group = groups_.insert(group, {group_number, reach});
  for (const std::size_t member : group->members) {
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the kernel's struct has no padding
    if (std::memcmp(&events_[member].attr, &event.attr, sizeof event.attr) == 0) return member;
  }
  group->members.push_back(events_.size());
  events_.push_back(event);
  return events_.size() - 1;
}

Reading Layout::evaluate(std::size_t quantity, std::span<const RawCount> counts,
                         bool follows_tasks) const {
  Reading result;
  std::array<u64, 2> added{};  // to the count, and to the divisor
  std::array<u64, 2> taken{};
  for (const Part& part : formulas_[quantity]) {
    const Reading sum =
        sum_of(part.events, counts, follows_tasks && part.reach == Reach::by_kind_of_core);
    if (!sum.is_known()) return {.time = sum.time};
    if (result.time == 0 || sum.share() < result.share()) result = sum;
    (part.factor < 0 ? taken : added)[part.divides ? 1 : 0] +=
        sum.count * static_cast<u64>(std::abs(part.factor));
  }
  // Counters do not tick at the same instant, so a small difference can come out below 0.
  result.count = added[0] - std::min(taken[0], added[0]);
  result.divisor = added[1] - std::min(taken[1], added[1]);
  return result;
}

}  // namespace addrtop::counting
