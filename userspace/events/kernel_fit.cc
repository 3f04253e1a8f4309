#include "events/kernel_fit.h"

#include <sys/syscall.h>

#include <limits>

#include "events/perf_event.h"

namespace addrtop {
namespace {

// The kernel checks the bits before it looks for the task, so no event is made.
template <typename Change>
bool kernel_accepts(const Change& change) {
  perf_event_attr attr = dummy_event("").attr;
  attr.size = sizeof attr;
  change(attr);
  constexpr int no_task = std::numeric_limits<int>::max();
  return ::syscall(SYS_perf_event_open, &attr, no_task, -1, -1, 0) < 0 && errno != EINVAL;
}

bool kernel_has_field(u64 field) {
  return kernel_accepts([field](perf_event_attr& attr) { attr.sample_type |= field; });
}

}  // namespace

bool kernel_counts_overruns() {
  return kernel_accepts([](perf_event_attr& attr) { attr.read_format = PERF_FORMAT_LOST; });
}

void fit_to_kernel(perf_event_attr& attr) {
  const auto lacks = [&attr](u64 field) {
    return (attr.sample_type & field) != 0 && !kernel_has_field(field);
  };
  // The sizes of pages are then looked up.
  if (lacks(PERF_SAMPLE_DATA_PAGE_SIZE)) attr.sample_type &= ~u64{PERF_SAMPLE_DATA_PAGE_SIZE};
  // The plain weight is the latency, which is the structure's first part.
  if (lacks(PERF_SAMPLE_WEIGHT_STRUCT)) attr.sample_type ^= PERF_SAMPLE_WEIGHT_TYPE;
  if (attr.remove_on_exec != 0)
    attr.remove_on_exec = kernel_accepts([](perf_event_attr& probe) { probe.remove_on_exec = 1; });
}

}  // namespace addrtop
