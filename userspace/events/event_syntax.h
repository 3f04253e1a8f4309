#pragma once

#include "events/event_spec.h"
#include "events/hardware.h"

namespace addrtop {

// The arguments of -e, in perf's syntax. One name gives an event for each kind of core that has
// it. An event has a period only if its own terms give one.
std::vector<EventSpec> parse_events(const std::vector<std::string>& lists,
                                    const HardwareSupport& hardware);

// The breakpoint event for an argument of --watch.
EventSpec watch_event(std::string_view text);

}  // namespace addrtop
