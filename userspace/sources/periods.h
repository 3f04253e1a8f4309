#pragma once

#include "sources/source_plan.h"

namespace addrtop {

// Sets the period from the event's own terms, else -c or -F, else a default that suits the event.
// Throws for a period that its driver would refuse, or change without saying so.
void set_period(const SourceRequest& request, const HardwareSupport& hardware, EventSpec& event);

}  // namespace addrtop
