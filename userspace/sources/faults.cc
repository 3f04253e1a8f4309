#include "bpf/event_traits.h"
#include "events/event_syntax.h"
#include "sources/source.h"

namespace addrtop {
namespace {

// Both ends of a fault must be seen to time it, so the events run at period 1 and we thin them.
void plan_faults(const PlanInputs& inputs, SourcePlan& plan) {
  if (inputs.request.frequency) {
    throw usage_error(
        "the faults source has no rate to set with -F",
        "use -c N to keep one fault in N, or -e page-faults -F HZ, which has no latency");
  }
  plan.fault_period = inputs.request.period.value_or(1);
  plan.events = parse_events({"page-faults,minor-faults,major-faults"}, {});
  plan.events[0].role = EventRole::fault_entry;
  plan.events[1].role = EventRole::minor_fault;
  plan.events[2].role = EventRole::major_fault;
  for (EventSpec& event : plan.events) {
    event.attr.sample_period = 1;
    event.attr.sample_type = PERF_SAMPLE_DATA_PAGE_SIZE;
  }
}

}  // namespace

constinit const SourceKind faults_source{
    .name = "faults",
    .help = "page faults, with their latency",
    .measure = Measure::faults,
    .latency_unit = LatencyUnit::ns,
    .silence =
        "the target completed no page fault, or fewer than -c asks for. A busy program whose "
        "memory is already mapped takes none: sample it from its start, sample for longer, or "
        "see where it spends its time with --source timer",
    .ip_traits = [](std::string_view /*arch*/) { return u32{AT_IS_FAULT}; },
    .plan = plan_faults,
};

}  // namespace addrtop
