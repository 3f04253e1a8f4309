#pragma once

#include "events/event_spec.h"
#include "rings/unique_fd.h"
#include "system/privileges.h"

namespace addrtop {

// Where an event counts.
struct EventSite {
  int task = -1;  // a tid, the descriptor of a cgroup's folder, or -1 for every task
  int cpu = -1;   // -1 for wherever the task runs
  bool is_cgroup = false;
  bool starts_at_exec = false;
  int leader = -1;

  [[nodiscard]] bool is_on_task() const { return task >= 0 && !is_cgroup; }
};

// A site's task that means the calling thread alone, without its children.
constexpr int this_thread = 0;

// The event is disabled, and on a task it is inherited. Its precision is lowered as far as allowed
// and needed. The result is empty if the task has exited; any other refusal throws.
rings::UniqueFd open_event(EventSpec& event, const EventSite& site);

void control_event(int event, unsigned long request, int argument = 0);
// Changes the period of an event, but not of the copies that tasks have inherited.
void change_period(int event, u64 period);

// An event that counts nothing, and whose records tell their time. Any user may open it on a task.
EventSpec dummy_event(std::string name);

struct OpenEvent {
  rings::UniqueFd fd;
  const EventSpec* spec;
  u16 index;  // in the run's events
  EventSite site;
  bool is_on = true;
};

// A group's leader comes before its members.
using OpenEvents = std::vector<OpenEvent>;

// What read() tells of one event. A part that its read_format lacks is 0.
struct EventReading {
  u64 count = 0;
  u64 enabled_ns = 0;
  u64 running_ns = 0;
  u64 lost = 0;
};

// For an event without PERF_FORMAT_GROUP.
EventReading read_event(const OpenEvent& event);

// The cause and the fix behind an errno of perf_event_open. `task` is -1 for an event on a CPU.
Error explain_open_failure(int error, const EventSpec& event, int task,
                           const Privileges& privileges);

}  // namespace addrtop
