#pragma once

#include "events/event_spec.h"
#include "rings/unique_fd.h"

namespace addrtop {

// Where an event counts.
struct EventSite {
  int task = -1;  // a tid, the descriptor of a cgroup's folder, or -1 for every task
  int cpu = -1;   // -1 for wherever the task runs
  bool is_cgroup = false;
  bool starts_at_exec = false;
};

// The event is disabled, and on a task it is inherited. The result is empty if the task has
// exited; any other refusal throws with its explanation.
rings::UniqueFd open_event(const EventSpec& event, const EventSite& site);

void control_event(const rings::UniqueFd& event, unsigned long request, int argument = 0);

}  // namespace addrtop
