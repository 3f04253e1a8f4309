#include "events/event_syntax.h"
#include "sources/source.h"

namespace addrtop {

constinit const SourceKind event_source{
    .name = "event",
    .help = "any perf event that 'addrtop list' shows, with -e",
    .measure = Measure::events,
    .flag = "-e",
    .subjects = &SourceRequest::events,
    .example_subject = [](u64 /*address*/) { return std::string("page-faults"); },
    .plan =
        [](const PlanInputs& inputs, SourcePlan& plan) {
          plan.events = parse_events(inputs.request.events, inputs.hardware);
        },
};

}  // namespace addrtop
