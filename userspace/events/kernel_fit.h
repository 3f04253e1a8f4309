#pragma once

#include "events/event_spec.h"

// An older kernel refuses an event that has any bit which it does not know. Distributions backport
// such bits, so each is found out by asking, and never from the kernel's version.
namespace addrtop {

// Whether an event can tell how many of its samples found the ring full (PERF_FORMAT_LOST).
bool kernel_counts_overruns();

// Drops from `attr` what this kernel lacks and a run can do without.
void fit_to_kernel(perf_event_attr& attr);

}  // namespace addrtop
