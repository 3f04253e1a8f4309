#include "events/event_spec.h"

namespace addrtop {

bool is_clock(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

bool can_be_throttled(const perf_event_attr& attr) {
  return is_clock(attr) || (attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_BREAKPOINT);
}

}  // namespace addrtop
