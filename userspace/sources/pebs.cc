#include <fmt/format.h>

#include <algorithm>

#include "events/event_names.h"
#include "events/hardware.h"
#include "sources/hardware_filter.h"
#include "sources/source.h"

namespace addrtop {
namespace {

constexpr u64 usual_ldlat = 30;
constexpr u64 least_pebs_ldlat = 3;  // the hardware's minimum; no load is that fast

u64 pebs_ldlat(const Pmu& pmu, const FilterBounds& bounds) {
  const bool asks_for_fast_loads = bounds.levels != ~u64{0} && (bounds.levels & within_core) != 0;
  const u64 wanted = bounds.tests_latency || bounds.least_latency || asks_for_fast_loads
                         ? ldlat_below(bounds)
                         : usual_ldlat;
  return std::min(std::max(wanted, least_pebs_ldlat), largest_value(pmu, "ldlat"));
}

EventSpec pebs_event(const Pmu& pmu, const std::string& terms, const HardwareSupport& hardware) {
  EventSpec event = event_on(pmu, terms);
  event.attr.precise_ip = 2;
  event.least_precision = 1;
  recognise_driver(event, hardware);
  return event;
}

void add_pebs_events(const Pmu& pmu, const HardwareSupport& hardware, const FilterBounds& bounds,
                     SourcePlan& plan) {
  const bool has_stores = pmu.events.contains("mem-stores");
  const bool stores =
      has_stores && bounds.allows_op(AT_OP_STORE) && (!bounds.least_latency || times_stores(pmu));
  const bool loads = bounds.allows_op(AT_OP_LOAD) || !stores;
  if (!has_stores && !bounds.allows_op(AT_OP_LOAD) && bounds.allows_op(AT_OP_STORE)) {
    throw failure(Reason::unavailable,
                  "missing hardware: the filter keeps only stores, and this CPU samples only loads",
                  "filter for loads, or catch the stores to one address with --watch ADDRESS:w");
  }
  if (loads != stores) note_hardware_filter(plan, loads ? "loads" : "stores");
  if (loads) {
    std::string terms = "mem-loads";
    if (pmu.formats.contains("ldlat")) {
      const u64 ldlat = pebs_ldlat(pmu, bounds);
      terms += fmt::format(",ldlat={}", ldlat);
      note_hardware_filter(plan,
                           fmt::format("{}latency > {} cycles", stores ? "load " : "", ldlat));
    }
    add_group({pebs_event(pmu, terms, hardware)}, hardware, plan.events);
  }
  if (!stores) return;
  // The CPU counts every store, but times only an unknown part of the loads. By their periods the
  // stores would bury the loads, which are what a program waits for.
  plan.events.emplace_back(pebs_event(pmu, "mem-stores", hardware)).is_unweighted = loads;
}

void plan_pebs(const PlanInputs& inputs, SourcePlan& plan) {
  for (const Pmu* pmu : pmus_with(Driver::pebs, inputs.hardware))
    add_pebs_events(*pmu, inputs.hardware, inputs.bounds, plan);
  push_down_mode(inputs.bounds, plan);
}

}  // namespace

constinit const SourceKind pebs_source{
    .name = "pebs",
    .help = "Intel's sampled loads and stores",
    .measure = Measure::accesses,
    .latency_unit = LatencyUnit::cycles,
    .hardware = Driver::pebs,
    .counts_only_slow_loads = true,
    .plan = plan_pebs,
};

}  // namespace addrtop
