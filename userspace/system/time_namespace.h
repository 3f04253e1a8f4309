#pragma once

#include "model/integers.h"

// A time namespace shifts the clocks that its processes read, but not those of BPF and perf.
namespace addrtop {

// How far a process's clocks are ahead of the kernel's, in ns. A negative shift wraps around.
struct ClockShifts {
  u64 monotonic = 0;
  u64 boottime = 0;
};

ClockShifts clock_shifts_of(u32 pid);

// Makes now() give the kernel's own time. Call it before any time is taken for a run.
void adopt_kernel_clock();

// When the kernel started, in ns since 1970.
u64 boot_wall_time();

}  // namespace addrtop
