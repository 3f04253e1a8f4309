#include <fmt/format.h>

#include "events/event_syntax.h"
#include "sources/source.h"

namespace addrtop {
namespace {

void plan_timer(const PlanInputs& inputs, SourcePlan& plan) {
  const ExtraState& extra = inputs.request.extra;
  // The kernel looks these up for the address that an event reports, and a clock reports none.
  if (extra.physical_address || extra.page_size) {
    throw usage_error(fmt::format("the timer source cannot give {}",
                                  extra.page_size ? "page sizes" : "physical addresses"),
                      "do without, or use --source faults, pebs or ibs");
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
