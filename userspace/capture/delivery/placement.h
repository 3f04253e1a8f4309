#pragma once

#include "capture/capture.h"
#include "sources/source_plan.h"
#include "system/target.h"

// Where a run's events go. On tasks they are stopped and started at each context switch, which for
// a clock in a virtual machine costs about two ticks, and each new thread starts its period afresh.
// On CPUs they cost the target only its samples, but whoever else runs there pays for hits too.
namespace addrtop {

// What running processes have done so far.
struct Habits {
  std::size_t usable_cpus = 0;
  std::size_t threads = 0;
  u64 cpu_ns = 0;       // of the living threads
  u64 switches = 0;     // likewise
  u64 departed_ns = 0;  // the CPU time of threads and children that have ended
};

// Whether events on these tasks would cost far less than on all the CPUs that they may use, and
// miss nothing. That holds for a few long-lived threads that seldom sleep, on a large host.
bool tasks_are_cheaper(const Habits& habits);

// Whether the events should go on CPUs, with the target picked out of what they hit.
bool prefers_cpus(const SourcePlan& plan, const Target& target, const CaptureOptions& options);

}  // namespace addrtop
