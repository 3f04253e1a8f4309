#pragma once

#include "events/perf_event.h"

namespace addrtop::counting {

struct CounterSite : EventSite {
  bool inherits = false;
};

// Opens an event for counting. A leader is disabled, and its members follow it. The result is
// empty if the task has exited; any other refusal throws.
//
// Reading gives {value, enabled, running} where the site inherits, since the kernel refuses to read
// a group while a thread has only a part of it. Elsewhere a leader gives
// {members, enabled, running, values...}.
rings::UniqueFd open_counter(const EventSpec& event, const CounterSite& site);

}  // namespace addrtop::counting
