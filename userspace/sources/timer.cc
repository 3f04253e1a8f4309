#include "events/event_syntax.h"
#include "sources/source.h"

namespace addrtop {
namespace {

void plan_timer(const PlanInputs& inputs, SourcePlan& plan) {
  // The kernel looks it up for the address that an event reports, and a clock reports none.
  if (inputs.request.extra.physical_address) {
    throw usage_error(
        "the timer source cannot give physical addresses",
        "do without, since the key 'node' needs none, or use --source faults, pebs or ibs");
  }
  plan.events = parse_events({"cpu-clock"}, {});
  plan.events[0].role = EventRole::timer;
  plan.events[0].attr.exclude_idle = 1;
}

}  // namespace

constinit const SourceKind timer_source{
    .name = "timer",
    .help = "where time goes, with addresses from the registers",
    .measure = Measure::time,
    .silence =
        "the target used too little CPU time for one tick of the timer, which does not see a "
        "thread that sleeps or waits. Sample for longer, put it under load, or raise -F",
    .plan = plan_timer,
};

}  // namespace addrtop
