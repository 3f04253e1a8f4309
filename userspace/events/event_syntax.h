#pragma once

#include <string_view>
#include <vector>

#include "events/event_spec.h"
#include "events/hardware.h"

namespace addrtop {

struct EventList {
  std::vector<std::string_view> items;
  char missing = 0;  // the } or / that the list lacks at its end
  bool has_nested_group = false;
};

// Commas and spaces separate events, except between braces and between a PMU's slashes. Throws
// a usage error for a list that is too long.
EventList split_event_list(std::string_view list);

// The arguments of -e, in perf's syntax. One name gives an event for each kind of core that has
// it. An event has a period only if its own terms give one.
std::vector<EventSpec> parse_events(const std::vector<std::string>& lists,
                                    const HardwareSupport& hardware);

// The breakpoint event for an argument of --watch.
EventSpec watch_event(std::string_view text);

// The argument of -j, as in "any_call,u", as PERF_SAMPLE_BRANCH_* bits. A list that names no kind
// of branch means all kinds.
u64 parse_branch_filter(std::string_view list);

}  // namespace addrtop
