#pragma once

#include "capture/delivery/delivery.h"

namespace addrtop {

// The CPU time in ns that one hit of the plan's events takes from the target, as measured on the
// calling thread within some 10 ms. Call it before the delivery has any other event.
u64 measure_hit_cost(const SourcePlan& plan, Delivery& delivery);
// The CPU time in ns that the plan's events add each time that their task gets a CPU and leaves it.
// It is measured likewise.
u64 measure_switch_cost(const SourcePlan& plan, Delivery& delivery);

}  // namespace addrtop
