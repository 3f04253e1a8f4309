#pragma once

#include "events/perf_event.h"

namespace addrtop {

struct OpenEvent {
  rings::UniqueFd fd;
  const EventSpec* spec;
  u16 index;  // in the run's events
  EventSite site;
};

// A group's leader comes before its members.
using OpenEvents = std::vector<OpenEvent>;

}  // namespace addrtop
