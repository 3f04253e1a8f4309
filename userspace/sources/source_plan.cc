#include "sources/source_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "bpf/control.h"
#include "events/drivers.h"
#include "events/event_syntax.h"
#include "sources/periods.h"
#include "sources/sample_fields.h"
#include "sources/source.h"

namespace addrtop {
namespace {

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
  return failure(Reason::permission,
                 fmt::format("this user may not sample the kernel, and {}", what),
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
  plan.extra = request.extra;
  plan.source->plan({request, hardware, bounds}, plan);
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
