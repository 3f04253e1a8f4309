#include "events/source_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "bpf/control.h"
#include "events/drivers.h"
#include "events/event_syntax.h"
#include "events/hardware_sources.h"
#include "events/periods.h"
#include "events/sample_fields.h"

namespace addrtop {
namespace {

// Both ends of a fault must be seen to time it, so the events run at period 1 and we thin them.
void plan_faults(const SourceRequest& request, SourcePlan& plan) {
  if (request.frequency) {
    throw usage_error(
        "the faults source has no rate to set with -F",
        "use -c N to keep one fault in N, or -e page-faults -F HZ, which has no latency");
  }
  plan.fault_period = request.period.value_or(1);
  plan.events = parse_events({"page-faults,minor-faults,major-faults"}, {});
  plan.events[0].role = EventRole::fault_entry;
  plan.events[1].role = EventRole::minor_fault;
  plan.events[2].role = EventRole::major_fault;
  for (EventSpec& event : plan.events) {
    event.attr.sample_period = 1;
    event.attr.sample_type = PERF_SAMPLE_DATA_PAGE_SIZE;
  }
}

void plan_timer(const ExtraState& extra, SourcePlan& plan) {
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

// What the program would read for itself: the registers, and the ip that called into the kernel.
void ask_for_timer_state(perf_event_attr& attr, const ExtraState& extra) {
  attr.sample_type |= PERF_SAMPLE_REGS_INTR;
  attr.sample_regs_intr = AT_GENERAL_REGISTERS;
  if (extra.call_chains || attr.exclude_kernel != 0) return;
  attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  attr.exclude_callchain_kernel = 1;
  attr.sample_max_stack = 1;
}

Error needs_privilege(std::string_view what) {
  return failure(fmt::format("this user may not sample the kernel, and {}", what),
                 "run with sudo or CAP_PERFMON, or set kernel.perf_event_paranoid to 1 or less");
}

void stay_in_user_mode(const ExtraState& extra, EventSpec& event) {
  if (extra.physical_address) throw needs_privilege("physical addresses count as the kernel's");
  if ((extra.branches & (PERF_SAMPLE_BRANCH_KERNEL | PERF_SAMPLE_BRANCH_HV)) != 0) {
    throw needs_privilege("the branch filter asks for its branches");
  }
  if (event.attr.exclude_user != 0) throw needs_privilege(event.name + " leaves out user mode");
  event.attr.exclude_kernel = 1;
  event.attr.exclude_hv = 1;
  // Newer kernels refuse the event without this, though it could have no such frames.
  event.attr.exclude_callchain_kernel = 1;
}

// IBS samples every mode. Newer kernels can drop some afterwards, but go by where the interrupt
// arrived, so we always check the sampled ip too.
void settle_ibs_modes(const Pmu& pmu, bool can_sample_kernel, EventSpec& event) {
  perf_event_attr& attr = event.attr;
  if (attr.exclude_guest != 0 || attr.exclude_host != 0) {
    throw usage_error(event.name + " cannot tell guests from the host", "drop the G or H");
  }
  event.drops_user = attr.exclude_user != 0;
  event.drops_kernel = attr.exclude_kernel != 0;
  if (pmu.formats.contains("swfilt") && (event.drops_user || event.drops_kernel)) {
    return set_field(pmu, "swfilt", 1, attr);
  }
  if (!can_sample_kernel) throw needs_privilege("this kernel's IBS driver cannot leave it out");
  attr.exclude_user = 0;
  attr.exclude_kernel = 0;
  attr.exclude_hv = 0;
}

void check_counters(const SourceRequest& request, const SourcePlan& plan) {
  if (plan.events[0].driver == Driver::spe)
    throw usage_error("SPE's records have no place for counters", "read an event set instead");
  if (plan.path != Path::mmap)
    throw usage_error("counters are read with samples only on the mmap path", "choose that one");
  if (request.follows_children) {
    throw usage_error("counters are read with samples only on events that are not inherited",
                      "name the threads to sample");
  }
}

// The kernel reads a group, so each group that gives samples gets the counters as its last members.
void add_counters(const SourceRequest& request, const HardwareSupport& hardware, SourcePlan& plan) {
  check_counters(request, plan);
  std::vector<EventSpec> counters = parse_events(request.counters, hardware);
  if (counters.size() != request.counters.size()) {
    throw usage_error("a counter that is read with samples must be a single event",
                      "leave out braces, and name the kind of core, as in cpu_core/cycles/");
  }
  std::set<std::size_t> leaders;
  for (std::size_t index = 0; index < plan.events.size(); ++index) {
    EventSpec& event = plan.events[index];
    if (event.role == EventRole::fault_entry || event.role == EventRole::leader) continue;
    event.attr.sample_type |= PERF_SAMPLE_READ;
    leaders.insert(event.leader.value_or(index));
  }
  for (const std::size_t leader : leaders) {
    for (EventSpec& counter : counters) {
      counter.role = EventRole::leader;
      counter.leader = leader;
      counter.follows_children = false;
      if (!request.can_sample_kernel) stay_in_user_mode({}, counter);
      plan.events.push_back(counter);
    }
  }
}

}  // namespace

SourcePlan plan_source(const SourceRequest& request, const SourceChoice& choice,
                       const HardwareSupport& hardware, const FilterBounds& bounds) {
  SourcePlan plan{choice};
  if (plan.source == "faults") {
    plan_faults(request, plan);
  } else if (plan.source == "timer") {
    plan_timer(request.extra, plan);
  } else if (plan.source == "event") {
    plan.events = parse_events(request.events, hardware);
  } else if (plan.source == "watch") {
    for (const std::string& text : request.watches) plan.events.push_back(watch_event(text));
  } else {
    plan_hardware_source(hardware, bounds, plan);
  }
  if (plan.events.size() > AT_MAX_EVENTS) {
    throw usage_error(fmt::format("a run takes at most {} events", int{AT_MAX_EVENTS}),
                      "name fewer");
  }

  const auto spe_events = std::ranges::count(plan.events, Driver::spe, &EventSpec::driver);
  if (spe_events != 0 && spe_events != std::ssize(plan.events)) {
    throw usage_error("SPE does not go with other events in one run", "record them separately");
  }
  plan.midrs = hardware.midrs;

  check_memory_state(request.extra, hardware, plan.events);
  for (EventSpec& event : plan.events) {
    event.attr.size = sizeof event.attr;
    event.follows_children = request.follows_children;
    if (!request.can_sample_kernel) stay_in_user_mode(request.extra, event);
    if (is_ibs(event)) {
      settle_ibs_modes(*pmu_of(event, hardware), request.can_sample_kernel, event);
    }
    set_period(request, hardware, event);
    set_sample_fields(request.extra, plan.path, hardware, event);
    if (event.role == EventRole::timer && plan.path == Path::mmap)
      ask_for_timer_state(event.attr, request.extra);
  }
  if (!request.counters.empty()) add_counters(request, hardware, plan);
  return plan;
}

}  // namespace addrtop
