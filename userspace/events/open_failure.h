#pragma once

#include "events/event_spec.h"
#include "system/privileges.h"

namespace addrtop {

// The cause and the fix behind an errno of perf_event_open. `task` is -1 for an event on a CPU.
Error explain_open_failure(int error, const EventSpec& event, int task,
                           const Privileges& privileges);

}  // namespace addrtop
