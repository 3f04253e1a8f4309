#include "capture/perf/event_clock.h"

#include <thread>

#include "capture/perf/ring_set.h"
#include "events/perf_event.h"
#include "formats/perf/records.h"
#include "model/clock.h"

namespace addrtop {

// perf stamps a record each time that this thread leaves or gets a CPU.
EventClock::EventClock(bool is_perfs_own) : event_(dummy_event("perf's clock")) {
  if (!is_perfs_own) return;
  event_.attr.context_switch = 1;
  switches_.emplace(map_ring(open_event(event_, {.task = this_thread}), 4 * rings::page_size()));
  control_event(switches_->fd(), PERF_EVENT_IOC_ENABLE);
}

void EventClock::apply_to(perf_event_attr& attr) const {
  if (switches_) return;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
}

u64 EventClock::now() {
  if (!switches_) return addrtop::now();
  const auto read_switches = [this] {
    switches_->drain([this](Bytes record) {
      latest_ = perf::time_of(event_.attr, perf::Record(record)).value_or(0);
    });
  };
  read_switches();
  // Long enough to really leave the CPU.
  std::this_thread::sleep_for(std::chrono::microseconds(50));
  read_switches();
  return latest_;
}

}  // namespace addrtop
