#pragma once

#include "filter/filter.h"
#include "model/filter_bounds.h"

namespace addrtop {

// Latencies are in the unit of the run that `filter` was compiled for.
FilterBounds bounds_of(const Filter& filter);

}  // namespace addrtop
