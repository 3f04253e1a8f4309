#include "events/source_plan.h"

#include <fmt/format.h>

#include "bpf/control.h"

namespace addrtop {
namespace {

// Not a round number, so that it does not lock step with periodic work.
constexpr u64 default_frequency = 997;
// The kernel's timer is never faster, whatever period the samples claim.
constexpr u64 shortest_clock_period = 10'000;

void choose_source(const SourceRequest& request, const HardwareSupport& hardware,
                   SourcePlan& plan) {
  const bool has_events = !request.events.empty();
  const bool has_watches = !request.watches.empty();
  plan.source = request.source;
  if (plan.source == "auto" && (has_events || has_watches)) {
    plan.source = has_events ? "event" : "watch";
  } else if (plan.source == "auto") {
    plan.source = "faults";
    plan.reason = hardware.source.empty() ? "this host has no PEBS, IBS or SPE"
                                          : "this version does not sample " + hardware.source;
  }
  for (const auto& [source, flag, given] :
       {std::tuple{"event", "-e", has_events}, {"watch", "--watch", has_watches}}) {
    if (plan.source == source && !given) {
      throw usage_error(fmt::format("--source {} needs {}", source, flag),
                        fmt::format("add {}", flag));
    }
    if (plan.source != source && given) {
      throw usage_error(fmt::format("{} does not go with the source '{}'", flag, plan.source),
                        "a run has one source: keep one of --source, -e and --watch");
    }
  }
}

void set_period(const SourceRequest& request, EventSpec& event) {
  perf_event_attr& attr = event.attr;
  if (request.frequency || (!request.period && can_be_throttled(attr))) {
    attr.freq = 1;
    attr.sample_freq = request.frequency.value_or(default_frequency);
    return;
  }
  attr.sample_period = request.period.value_or(1);
  if (is_clock(attr) && attr.sample_period < shortest_clock_period) {
    throw usage_error(fmt::format("the period of {} is in ns, and {} is too short", event.name,
                                  attr.sample_period),
                      fmt::format("give -c {} or more, or a rate with -F", shortest_clock_period));
  }
}

// Both ends of a fault must be seen to time it, so the events run at period 1 and BPF thins them.
void plan_faults(const SourceRequest& request, SourcePlan& plan) {
  if (request.frequency) {
    throw usage_error(
        "the faults source has no rate to set with -F",
        "use -c N to keep one fault in N, or -e page-faults -F HZ, which has no latency");
  }
  plan.latency_unit = LatencyUnit::ns;
  plan.fault_period = request.period.value_or(1);
  plan.events = parse_events("page-faults,minor-faults,major-faults");
  plan.events[0].role = EventRole::fault_entry;
  plan.events[1].role = EventRole::minor_fault;
  plan.events[2].role = EventRole::major_fault;
  for (EventSpec& event : plan.events) {
    event.attr.sample_period = 1;
    event.attr.sample_type = PERF_SAMPLE_DATA_PAGE_SIZE;
  }
}

void plan_events(const SourceRequest& request, SourcePlan& plan) {
  for (const std::string& list : request.events) {
    for (EventSpec& event : parse_events(list)) plan.events.push_back(std::move(event));
  }
  for (const std::string& text : request.watches) {
    EventSpec event{.name = text, .watch = parse_watch(text)};
    event.attr.type = PERF_TYPE_BREAKPOINT;
    if (event.watch->symbol.empty()) aim_breakpoint(event.attr, *event.watch, 0, 0);
    plan.events.push_back(std::move(event));
  }
  if (plan.events.size() > AT_MAX_EVENTS) {
    throw usage_error(fmt::format("a run takes at most {} events", int{AT_MAX_EVENTS}),
                      "name fewer");
  }
  for (EventSpec& event : plan.events) set_period(request, event);
}

}  // namespace

SourcePlan plan_source(const SourceRequest& request, const HardwareSupport& hardware) {
  if (request.period && request.frequency) {
    throw usage_error("-c and -F both set how often to sample", "keep one of them");
  }
  SourcePlan plan;
  choose_source(request, hardware, plan);
  if (plan.source == "faults") {
    plan_faults(request, plan);
  } else if (plan.source == "event" || plan.source == "watch") {
    plan_events(request, plan);
  } else if (plan.source == "pebs" || plan.source == "ibs" || plan.source == "spe") {
    throw hardware_unavailable(plan.source, hardware);
  } else if (plan.source == "timer") {
    throw usage_error("this version has no timer source",
                      "use --source faults, or -e cpu-clock for samples without data addresses");
  } else {
    throw usage_error(fmt::format("unknown source '{}'", plan.source),
                      "choose from: auto faults watch event pebs ibs spe");
  }

  if (request.min_latency && plan.latency_unit == LatencyUnit::none) {
    throw usage_error(
        fmt::format("--min-latency needs latencies, and {} has none", plan.events[0].name),
        "use --source faults with a time, such as 10us, or drop --min-latency");
  }
  for (EventSpec& event : plan.events) {
    event.attr.size = sizeof event.attr;
    // No PERF_SAMPLE_PERIOD: with it, a software event samples every occurrence.
    event.attr.sample_type |= PERF_SAMPLE_ADDR;
  }
  return plan;
}

}  // namespace addrtop
