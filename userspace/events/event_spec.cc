#include "events/event_spec.h"

#include <algorithm>

#include "bpf/event_traits.h"

namespace addrtop {

std::vector<u32> cpus_of(const EventSpec& event, std::vector<u32> cpus) {
  if (!event.cpus.empty())
    std::erase_if(cpus, [&event](u32 cpu) { return std::ranges::count(event.cpus, cpu) == 0; });
  return cpus;
}

u32 traits_of(const EventSpec& event) {
  u32 traits = 0;
  if (event.drops_user) traits |= AT_DROPS_USER;
  if (event.drops_kernel) traits |= AT_DROPS_KERNEL;
  if (event.drops_non_memory) traits |= AT_DROPS_NON_MEMORY;
  if (event.times_instruction) traits |= AT_TIMES_INSTRUCTION;
  if (event.driver == Driver::ibs_op) traits |= AT_IS_IBS_OP;
  if (event.driver == Driver::ibs_fetch) traits |= AT_IS_IBS_FETCH;
  if (event.watch && event.watch->writes_only) traits |= AT_ONLY_STORES;
  return traits;
}

bool is_clock(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

bool can_be_throttled(const perf_event_attr& attr) {
  return is_clock(attr) || (attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_BREAKPOINT);
}

}  // namespace addrtop
