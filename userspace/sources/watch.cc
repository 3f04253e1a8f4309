#include "events/event_syntax.h"
#include "model/ip_role.h"
#include "sources/source.h"

namespace addrtop {

constinit const SourceKind watch_source{
    .name = "watch",
    .help = "every access to an address, with --watch",
    .measure = Measure::accesses,
    .flag = "--watch",
    .subjects = &SourceRequest::watches,
    .example_subject = [](u64 address) { return std::to_string(address) + "/8"; },
    .silence =
        "the target did not touch the watched bytes. Addresses move from run to run, so watch "
        "a symbol, or attach with -p to the process that the address came from",
    .ip_traits = ip_traits_of_watchpoint,
    .plan =
        [](const PlanInputs& inputs, SourcePlan& plan) {
          for (const std::string& text : inputs.request.watches)
            plan.events.push_back(watch_event(text));
        },
};

}  // namespace addrtop
