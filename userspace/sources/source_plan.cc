#include "sources/source_plan.h"

#include <fmt/format.h>

#include <set>

#include "bpf/control.h"
#include "bpf/sample.h"
#include "events/event_syntax.h"
#include "sources/lead_up.h"
#include "sources/source.h"

namespace addrtop {
namespace {

// The defaults are primes, or a prime number of steps, so that they do not lock step with loops.
constexpr u64 default_frequency = 997;
// The kernel's timer is never faster, whatever period the samples claim.
constexpr u64 shortest_clock_period = 10'000;
constexpr u64 ibs_step = 16;
constexpr u64 shortest_ibs_period = 9 * ibs_step;
constexpr u64 spe_step = 256;

// The period counts only the loads above ldlat, and slower ones are rarer.
u64 default_pebs_period(u64 ldlat) {
  if (ldlat == 0) return 1'000'003;  // stores, all of which count
  if (ldlat < 30) return 20'011;
  if (ldlat < 63) return 10'007;
  if (ldlat < 127) return 2'003;
  if (ldlat < 255) return 1'009;
  return ldlat < 511 ? 503 : 101;
}

// IBS and SPE count before they filter, so a filter leaves room to sample more often.
u64 default_period(const EventSpec& event, const Pmu& pmu) {
  const perf_event_attr& attr = event.attr;
  if (event.driver == Driver::pebs) return default_pebs_period(attr.config1);
  if (event.driver == Driver::spe) {
    const bool filters = attr.config1 != 0 || attr.config2 != 0;
    return std::max(spe_step * (filters ? 61 : 257), pmu.capability("min_interval").value_or(0));
  }
  const bool filters = pmu.formats.contains("l3missonly") &&
                       (attr.config & encode_terms(pmu, "l3missonly").config) != 0;
  return ibs_step * (filters ? 4'093 : 65'521);
}

void check_steps(const EventSpec& event, u64 step, u64 shortest) {
  const u64 period = event.attr.sample_period;
  if (period >= shortest && period % step == 0) return;
  throw usage_error(fmt::format("the period of {} must be a multiple of {}, and at least {}",
                                event.name, step, shortest),
                    fmt::format("give -c {}", std::max(period / step * step, shortest)));
}

void check_period(const EventSpec& event, const Pmu* pmu) {
  const perf_event_attr& attr = event.attr;
  if (event.driver == Driver::spe && attr.freq != 0) {
    throw usage_error("SPE has no rate to set with -F",
                      "use -c N to sample one operation in N, as in -c 65536");
  }
  if (attr.freq != 0) return;
  if (event.driver == Driver::spe) {
    check_steps(event, spe_step, pmu->capability("min_interval").value_or(spe_step));
  } else if (event.driver == Driver::ibs_op || event.driver == Driver::ibs_fetch) {
    check_steps(event, ibs_step, shortest_ibs_period);
  } else if (is_clock(attr) && attr.sample_period < shortest_clock_period) {
    throw usage_error(fmt::format("the period of {} is in ns, and {} is too short", event.name,
                                  attr.sample_period),
                      fmt::format("give -c {} or more, or a rate with -F", shortest_clock_period));
  }
}

// Sets the period from the event's own terms, else -c or -F, else a default that suits the event.
// Throws for a period that its driver would refuse, or change without saying so.
void set_period(const SourceRequest& request, const HardwareSupport& hardware, EventSpec& event) {
  if (event.role == EventRole::leader) return;
  perf_event_attr& attr = event.attr;
  const Pmu* pmu = pmu_of(event, hardware);
  if (attr.sample_period == 0) {
    const bool is_generic = event.driver == Driver::generic;
    if (request.frequency || (!request.period && is_generic && can_be_throttled(attr))) {
      attr.freq = 1;
      attr.sample_freq = request.frequency.value_or(default_frequency);
    } else {
      attr.sample_period = request.period.value_or(is_generic ? 1 : default_period(event, *pmu));
    }
  }
  check_period(event, pmu);
}

// What BPF finds out for itself.
constexpr u64 identity =
    PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;

Error cannot_give(const EventSpec& event, std::string_view what, std::string_view instead) {
  return usage_error(fmt::format("{} cannot give {}", event.name, what),
                     fmt::format("do without, or use {}", instead));
}

bool has_more_latencies(const EventSpec& event, const HardwareSupport& hardware) {
  if (event.driver == Driver::pebs) return times_stores(*pmu_of(event, hardware));
  return event.driver == Driver::ibs_op || event.driver == Driver::spe;
}

// Its samples are in the AUX area. The fields label only the records about them.
void set_spe_fields(const ExtraState& extra, const Pmu& pmu, EventSpec& event) {
  if (extra.call_chains) throw cannot_give(event, "call chains", "--source faults or -e cycles");
  if (extra.registers) throw cannot_give(event, "registers", "--source faults or -e cycles");
  if (extra.physical_address) set_field(pmu, "pa_enable", 1, event.attr);
  event.attr.sample_type = identity;
  event.attr.sample_id_all = 1;
  event.attr.watermark = 1;
}

u64 memory_fields(const ExtraState& extra, const EventSpec& event) {
  // A fetch's address and latency are only in the raw registers.
  if (event.driver == Driver::ibs_fetch) return PERF_SAMPLE_RAW;
  u64 fields = PERF_SAMPLE_ADDR;
  if (event.driver != Driver::generic) fields |= PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_STRUCT;
  if (extra.latencies && event.driver == Driver::ibs_op) fields |= PERF_SAMPLE_RAW;
  if (extra.transaction && event.driver == Driver::pebs) fields |= PERF_SAMPLE_TRANSACTION;
  if (extra.physical_address) fields |= PERF_SAMPLE_PHYS_ADDR;
  if (extra.page_size && event.role != EventRole::timer) fields |= PERF_SAMPLE_DATA_PAGE_SIZE;
  return fields;
}

void ask_for_registers(perf_event_attr& attr) {
  attr.sample_type |= PERF_SAMPLE_REGS_INTR;
  attr.sample_regs_intr = AT_GENERAL_REGISTERS;
}

void set_bpf_delivery(const ExtraState& extra, EventSpec& event) {
  perf_event_attr& attr = event.attr;
  // IBS gives a program the sampled ip with the interrupt's stack, from which no chain can be read.
  if (extra.call_chains && is_ibs(event)) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  if (attr.precise_ip == 0) return;
  // Otherwise PEBS batches its records, and all but the last of a batch go round the program.
  attr.wakeup_events = 1;
  // Otherwise the program would see those of the interrupt, not those that PEBS recorded.
  if (extra.registers) ask_for_registers(attr);
  // Without it, a program that reads stacks cannot be attached to a precise event.
  if (extra.call_chains) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
}

// A copy has one size for the whole run, and perf's rings can be small. So a ration allows copies
// only at a steady rate.
void ask_for_user_stack(const ExtraState& extra, EventSpec& event) {
  perf_event_attr& attr = event.attr;
  if (extra.rations_user_stack && attr.freq == 0 && event.role != EventRole::timer) return;
  attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr.sample_regs_user |= AT_GENERAL_REGISTERS;
  attr.sample_stack_user = AT_MAX_EXTRA_WORDS * sizeof(u64);
}

void set_mmap_delivery(const ExtraState& extra, perf_event_attr& attr) {
  attr.sample_type |= identity;
  attr.sample_id_all = 1;
  attr.watermark = 1;
  // With a fixed period, this bit would make a software event sample every occurrence.
  if (attr.freq != 0) attr.sample_type |= PERF_SAMPLE_PERIOD;
  if (extra.call_chains) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  if (extra.registers) ask_for_registers(attr);
}

// Says what the samples of `event`, which has its period, carry and how they are delivered.
// Throws for extra state that it cannot give.
void set_sample_fields(const ExtraState& extra, Path path, const HardwareSupport& hardware,
                       EventSpec& event) {
  perf_event_attr& attr = event.attr;
  if (event.role == EventRole::leader) {
    if (path == Path::mmap) set_mmap_delivery({}, attr);
    return;
  }
  if (extra.branches != 0) {
    if (!records_branches(event)) {
      throw cannot_give(event, "branch stacks",
                        "--source pebs or a core's event, such as -e cycles");
    }
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = extra.branches;
  }
  if (event.driver == Driver::spe) return set_spe_fields(extra, *pmu_of(event, hardware), event);
  attr.sample_type |= memory_fields(extra, event);
  // A kernel that is too old for the bpf path tells of an IBS access only in the raw registers.
  if (path == Path::mmap && event.driver == Driver::ibs_op) attr.sample_type |= PERF_SAMPLE_RAW;
  event.times_instruction = has_more_latencies(event, hardware);
  path == Path::mmap ? set_mmap_delivery(extra, attr) : set_bpf_delivery(extra, event);
  // Only the time of a fault's entry is used.
  if (path == Path::mmap && extra.user_stack && event.role != EventRole::fault_entry)
    ask_for_user_stack(extra, event);
}

// Throws unless at least one event has the state that only some memory events have.
void check_memory_state(const ExtraState& extra, const HardwareSupport& hardware,
                        const std::vector<EventSpec>& events) {
  if (extra.transaction && std::ranges::count(events, Driver::pebs, &EventSpec::driver) == 0) {
    throw cannot_give(events.back(), "transaction flags", "--source pebs");
  }
  const auto is_timed = [&](const EventSpec& event) { return has_more_latencies(event, hardware); };
  if (extra.latencies && std::ranges::none_of(events, is_timed)) {
    throw cannot_give(events.back(), "instruction or translation latencies",
                      "ibs, spe, or pebs on Sapphire Rapids, Alder Lake and later");
  }
}

// What the program would read for itself: the registers, and the ip that called into the kernel.
void ask_for_timer_state(perf_event_attr& attr, const ExtraState& extra) {
  ask_for_registers(attr);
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
  const bool is_traced = traces_lead_up(request, hardware);
  if (request.extra.lead_up != 0 && !is_traced) plan_stacked_lead_up(request, hardware, plan);
  for (EventSpec& event : plan.events) {
    refuse_bare_trace(event, hardware);
    event.attr.size = sizeof event.attr;
    event.follows_children = request.follows_children;
    if (!request.can_sample_kernel) stay_in_user_mode(request.extra, event);
    if (is_ibs(event)) {
      settle_ibs_modes(*pmu_of(event, hardware), request.can_sample_kernel, event);
    }
    set_period(request, hardware, event);
    set_sample_fields(plan.extra, plan.path, hardware, event);
    if (event.role == EventRole::timer && plan.path == Path::mmap)
      ask_for_timer_state(event.attr, request.extra);
  }
  if (is_traced) plan_traced_lead_up(hardware, plan);
  if (!request.counters.empty()) add_counters(request, hardware, plan);
  return plan;
}

}  // namespace addrtop
