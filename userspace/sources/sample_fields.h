#pragma once

#include "sources/source_plan.h"

namespace addrtop {

// Says what the samples of `event`, which has its period, carry and how they are delivered.
// Throws for extra state that it cannot give.
void set_sample_fields(const ExtraState& extra, Path path, const HardwareSupport& hardware,
                       EventSpec& event);

// Throws unless at least one event has the state that only some memory events have.
void check_memory_state(const ExtraState& extra, const HardwareSupport& hardware,
                        const std::vector<EventSpec>& events);

}  // namespace addrtop
