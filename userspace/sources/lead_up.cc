#include "sources/lead_up.h"

#include <fmt/format.h>

#include <map>

#include "events/event_names.h"
#include "events/trace_pmus.h"

namespace addrtop {
namespace {

// Decoding can start every 2 KiB, so this has at least so much, or some thousand branches.
constexpr u32 sampled_trace_size = 4096 + 256;

// The kernel copies a trace into samples only for a PMU with snapshot_aux, which is Intel PT alone.
std::optional<std::string> obstacle_to_tracing(const SourceRequest& request,
                                               const HardwareSupport& hardware) {
  if (!has_other_pmu(hardware, "intel_pt")) {
    if (has_other_pmu(hardware, "cs_etm"))
      return "the kernel cannot attach a CoreSight trace to samples";
    if (has_other_pmu(hardware, "intel_bts")) return "the kernel cannot attach BTS to samples";
    return "this host has no Intel PT";
  }
  if (!request.can_decode_pt) return "Intel PT needs libipt, which is missing";
  if (request.path == Path::bpf) return "BPF cannot read Intel PT";
  return {};
}

u64 depth_of_stack(const EventSpec& event, const HardwareSupport& hardware) {
  u64 depth = ExtraState::longest_lead_up;
  bool has_core = false;
  for (const Pmu& pmu : hardware.pmus) {
    if (!pmu.is_core || (!event.cpus.empty() && pmu.cpus != event.cpus)) continue;
    depth = std::min(depth, pmu.capability("branches").value_or(0));
    has_core = true;
  }
  return has_core && records_branches(event) ? depth : 0;
}

EventSpec tracer_for(const Pmu& pmu, const EventSpec& member) {
  // A piece may begin anywhere, so a return must not refer to its call. Times are not needed.
  EventSpec tracer = event_on(pmu, "noretcomp=1");
  tracer.role = EventRole::leader;
  tracer.driver = Driver::pt;
  tracer.cpus = member.cpus;
  tracer.follows_children = member.follows_children;
  perf_event_attr& attr = tracer.attr;
  attr.size = sizeof attr;
  attr.sample_period = 1;
  attr.sample_type = PERF_SAMPLE_TIME;
  // The kernel patches its code as it runs, so no file has it.
  attr.sample_id_all = attr.exclude_kernel = attr.exclude_hv = 1;
  return tracer;
}

}  // namespace

bool records_branches(const EventSpec& event) {
  if (event.driver != Driver::generic) return event.driver == Driver::pebs;
  return takes_counter(event.attr);
}

bool traces_lead_up(const SourceRequest& request, const HardwareSupport& hardware) {
  if (request.extra.lead_up == 0) return false;
  if (request.extra.branches != 0) {
    throw usage_error(
        "--lead-up does not go with -b, -j or --call-graph lbr: a sample has one list of "
        "branches, and most CPUs cannot use their stack of them beside Intel PT",
        "drop one of them; -g gives call chains without that stack");
  }
  return !obstacle_to_tracing(request, hardware);
}

void plan_stacked_lead_up(const SourceRequest& request, const HardwareSupport& hardware,
                          SourcePlan& plan) {
  const std::string obstacle = obstacle_to_tracing(request, hardware).value_or("");
  for (const EventSpec& event : plan.events) {
    if (event.role == EventRole::leader) continue;
    const u64 depth = depth_of_stack(event, hardware);
    if (depth == 0) {
      throw failure(
          Reason::unavailable,
          fmt::format("--lead-up has no source of branches: {}, and {} has no stack of them (LBR)",
                      obstacle, event.name),
          "use -g for call chains, or a core's event such as -e cycles on a CPU with that stack; "
          "'addrtop doctor' says what this host has");
    }
    if (depth < request.extra.lead_up) {
      throw usage_error(fmt::format("the CPU's stack holds {} branches, and {}", depth, obstacle),
                        fmt::format("give --lead-up {} or less", depth));
    }
  }
  plan.extra.branches = PERF_SAMPLE_BRANCH_ANY;
  plan.extra.lead_up_work = LeadUpWork::align;
}

void plan_traced_lead_up(const HardwareSupport& hardware, SourcePlan& plan) {
  const Pmu pmu = find_pmu(hardware, "intel_pt").value();
  // A CPU admits one event of Intel PT, and only its own group can sample it. Each kind of core has
  // such a group.
  std::map<std::vector<u32>, std::size_t> tracers;
  for (std::size_t index = 0, count = plan.events.size(); index < count; ++index) {
    const auto [tracer, is_new] = tracers.try_emplace(plan.events[index].cpus, plan.events.size());
    if (is_new) plan.events.push_back(tracer_for(pmu, plan.events[index]));
    EventSpec& event = plan.events[index];
    event.leader = tracer->second;
    if (event.attr.pinned != 0) plan.events[tracer->second].attr.pinned = 1;
    event.attr.pinned = 0;
    // By the end of a slow fault, other threads have written over its trace.
    if (event.role == EventRole::leader || event.role == EventRole::minor_fault ||
        event.role == EventRole::major_fault)
      continue;
    event.attr.sample_type |= PERF_SAMPLE_AUX;
    event.attr.aux_sample_size = sampled_trace_size;
  }
  if (tracers.size() > 1 && tracers.contains({})) {
    throw usage_error(
        "--lead-up needs one group of events on each CPU, and only some of these are for one kind "
        "of core",
        "sample the core's events and the others in separate runs");
  }
  plan.extra.branches = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
  plan.extra.lead_up_work = LeadUpWork::decode;
  plan.extra.sampled_trace = {.config = plan.events.back().attr.config,
                              .cpu_identity = hardware.cpu_identity};
}

void refuse_bare_trace(const EventSpec& event, const HardwareSupport& hardware) {
  if (event.attr.type < PERF_TYPE_MAX) return;
  for (const TracePmu& tracer : trace_pmus) {
    const auto pmu =
        has_other_pmu(hardware, tracer.name) ? find_pmu(hardware, tracer.name) : std::nullopt;
    if (!pmu || pmu->type != event.attr.type) continue;
    throw usage_error(
        fmt::format("{} writes a trace of every branch, and takes no samples", tracer.name),
        fmt::format(
            "use --lead-up, or 'perf record -e {}//u' and then 'addrtop report -i perf.data'",
            tracer.name));
  }
}

}  // namespace addrtop
