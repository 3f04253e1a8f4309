#pragma once

#include "events/source_plan.h"

namespace addrtop {

// Fills the events and the hardware filter of a plan for pebs, ibs or spe. The hardware drops as
// much as it can without touching a sample within `bounds`. The events have no period yet.
void plan_hardware_source(const HardwareSupport& hardware, const FilterBounds& bounds,
                          SourcePlan& plan);

}  // namespace addrtop
