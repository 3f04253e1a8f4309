#pragma once

#include "events/event_spec.h"
#include "events/hardware.h"

// What the drivers of memory events demand, however the event was named.
namespace addrtop {

// The PMU of an event; null if it is none of `hardware.pmus`.
const Pmu* pmu_of(const EventSpec& event, const HardwareSupport& hardware);

// Sets the driver and what follows from it, and lowers the precision to what the PMU allows.
void recognise_driver(EventSpec& event, const HardwareSupport& hardware);

// Appends `members` as one group, behind the leader that some cores need for their loads.
void add_group(std::vector<EventSpec> members, const HardwareSupport& hardware,
               std::vector<EventSpec>& events);

// True from Sapphire Rapids and Alder Lake on. These cores also time the whole instruction.
bool times_stores(const Pmu& pmu);

}  // namespace addrtop
