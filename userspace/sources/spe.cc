#include <fmt/format.h>

#include <algorithm>

#include "events/event_names.h"
#include "events/hardware.h"
#include "sources/hardware_filter.h"
#include "sources/source.h"

namespace addrtop {
namespace {

constexpr u64 spe_l1_refill = bit(3);
constexpr u64 spe_tlb_walk = bit(5);

EventSpec spe_event(const Pmu& pmu, const FilterBounds& bounds, SourcePlan& plan) {
  bool loads = bounds.allows_op(AT_OP_LOAD);
  bool stores = bounds.allows_op(AT_OP_STORE);
  // Either filter passes the atomics that both load and store. With none, branches would pass too.
  if (!loads && !stores) loads = stores = true;
  std::string terms = "ts_enable=1";
  if (pmu.formats.contains("jitter")) terms += ",jitter=1";
  if (loads) terms += ",load_filter=1";
  if (stores) terms += ",store_filter=1";
  note_hardware_filter(plan, loads == stores ? "loads and stores" : (loads ? "loads" : "stores"));

  const u64 saturation =
      bit(static_cast<u32>(std::min<u64>(pmu.capability("count_size").value_or(63), 63))) - 1;
  if (bounds.least_latency.value_or(0) > saturation) {
    throw usage_error(
        fmt::format("this CPU's SPE counts a latency only up to {} cycles, so the filter could "
                    "keep nothing",
                    saturation),
        fmt::format("give --min-latency {}, which keeps all that are slower too", saturation));
  }
  if (bounds.least_latency.value_or(0) != 0 && pmu.formats.contains("min_latency")) {
    const u64 least = std::min(bounds.least_latency.value_or(0), largest_value(pmu, "min_latency"));
    terms += fmt::format(",min_latency={}", least);
    note_hardware_filter(plan, fmt::format("latency >= {} cycles", least));
  }
  const u64 needed = ((bounds.levels & maybe_no_l1_miss) == 0 ? spe_l1_refill : 0) |
                     (bounds.needs_tlb_miss ? spe_tlb_walk : 0);
  if (needed != 0 && pmu.formats.contains("event_filter")) {
    terms += fmt::format(",event_filter={:#x}", needed);
    if ((needed & spe_l1_refill) != 0) note_hardware_filter(plan, "L1 misses");
    if ((needed & spe_tlb_walk) != 0) note_hardware_filter(plan, "TLB misses");
  }
  return event_on(pmu, terms);
}

void plan_spe(const PlanInputs& inputs, SourcePlan& plan) {
  for (const Pmu* pmu : pmus_with(Driver::spe, inputs.hardware))
    recognise_driver(plan.events.emplace_back(spe_event(*pmu, inputs.bounds, plan)),
                     inputs.hardware);
  push_down_mode(inputs.bounds, plan);
}

}  // namespace

constinit const SourceKind spe_source{
    .name = "spe",
    .help = "Arm's sampled operations",
    .measure = Measure::accesses,
    .latency_unit = LatencyUnit::cycles,
    .hardware = Driver::spe,
    .plan = plan_spe,
};

}  // namespace addrtop
