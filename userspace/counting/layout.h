#pragma once

#include <span>

#include "counting/quantity.h"

namespace addrtop::counting {

// What the kernel reports for one event, summed over the places where it is open.
struct RawCount {
  u64 value = 0;
  u64 enabled = 0;
  u64 running = 0;
  bool is_broken = false;  // a pinned event that lost its counter
};

// The perf events for some quantities, each only once, and the way back from their counts.
class Layout {
 public:
  // What the kernel schedules as one.
  struct Group {
    std::size_t number;
    Reach reach;
    std::vector<std::size_t> members{};  // indexes into events()
  };

  explicit Layout(std::span<const Quantity> quantities = {});

  [[nodiscard]] const std::vector<EventSpec>& events() const { return events_; }
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }
  // Whether quantity N is event N and no more, all in one group.
  [[nodiscard]] bool is_plain() const { return is_plain_; }

  // A quantity's reading from `counts`, which go with events(). With `follows_tasks`, an event for
  // one kind of core was enabled also while its task was on another.
  [[nodiscard]] Reading evaluate(std::size_t quantity, std::span<const RawCount> counts,
                                 bool follows_tasks) const;

 private:
  struct Part {
    std::vector<std::size_t> events;
    Reach reach;
    int factor;
    bool divides;
  };

  std::size_t place(const EventSpec& event, Reach reach, std::size_t group_number);

  std::vector<EventSpec> events_;
  std::vector<Group> groups_;
  std::vector<std::vector<Part>> formulas_;
  bool is_plain_ = true;
};

}  // namespace addrtop::counting
