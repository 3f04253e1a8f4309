#pragma once

#include "events/source_plan.h"

namespace addrtop {

// perf's register numbers that the mmap path asks for: the general ones, the ip and the flags.
#ifdef __aarch64__
constexpr u64 general_registers = (u64{1} << 33) - 1;
#else
// Without the segment registers, which PEBS does not record.
constexpr u64 general_registers = 0xff03ff;
#endif

// Says what the samples of `event`, which has its period, carry and how they are delivered.
// Throws for extra state that it cannot give.
void set_sample_fields(const ExtraState& extra, Path path, const HardwareSupport& hardware,
                       EventSpec& event);

// Throws unless at least one event has the state that only some memory events have.
void check_memory_state(const ExtraState& extra, const HardwareSupport& hardware,
                        const std::vector<EventSpec>& events);

}  // namespace addrtop
