#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <vector>

#include "events/watch.h"

namespace addrtop {

// What an event's overflows are for.
enum class EventRole { sample, fault_entry, minor_fault, major_fault };

// One perf event, before it is opened on a target.
struct EventSpec {
  std::string name;
  perf_event_attr attr{};
  EventRole role = EventRole::sample;
  std::optional<Watch> watch{};  // if it names a symbol, the breakpoint is not aimed yet
};

// The argument of -e: names separated by commas, each with optional modifiers, as in
// "page-faults:u,cs". The result has no period yet.
std::vector<EventSpec> parse_events(std::string_view list);

bool is_clock(const perf_event_attr& attr);
// Only events that arrive by interrupt are ever throttled.
bool can_be_throttled(const perf_event_attr& attr);

}  // namespace addrtop
