#include <fmt/format.h>

#include <algorithm>

#include "events/event_names.h"
#include "events/hardware.h"
#include "sources/hardware_filter.h"
#include "sources/source.h"

namespace addrtop {
namespace {

constexpr u64 ibs_ldlat_step = 128;
constexpr u64 most_ibs_ldlat = 2048;
// IBS also reports uncached and I/O accesses, which pass the caches by without missing them.
constexpr u64 maybe_no_l3_miss = maybe_no_l1_miss | within_core | bit(AT_LEVEL_L1_MISS) |
                                 bit(AT_LEVEL_L2_MISS) | bit(AT_LEVEL_L3) | bit(AT_LEVEL_CACHE) |
                                 bit(AT_LEVEL_UNCACHED) | bit(AT_LEVEL_IO);

EventSpec ibs_event(const Pmu& pmu, const FilterBounds& bounds, SourcePlan& plan) {
  // Counting operations, not cycles, makes the samples scale to numbers of accesses.
  std::string terms = pmu.formats.contains("cnt_ctl") ? "cnt_ctl=1" : "config=0";
  if (pmu.formats.contains("l3missonly") && (bounds.levels & maybe_no_l3_miss) == 0) {
    terms += ",l3missonly=1";
    note_hardware_filter(plan, "L3 misses");
    // ldlat brings l3missonly with it, so alone it would lose the slow hits.
    const u64 ldlat =
        std::min(ldlat_below(bounds) / ibs_ldlat_step * ibs_ldlat_step, most_ibs_ldlat);
    if (pmu.formats.contains("ldlat") && ldlat != 0) {
      terms += fmt::format(",ldlat={}", ldlat);
      note_hardware_filter(plan, fmt::format("loads, latency > {} cycles", ldlat));
    }
  }
  return event_on(pmu, terms);
}

// IBS interrupts in every mode, so leaving one out would save nothing.
void plan_ibs(const PlanInputs& inputs, SourcePlan& plan) {
  for (const Pmu* pmu : pmus_with(Driver::ibs_op, inputs.hardware))
    recognise_driver(plan.events.emplace_back(ibs_event(*pmu, inputs.bounds, plan)),
                     inputs.hardware);
}

}  // namespace

constinit const SourceKind ibs_source{
    .name = "ibs",
    .help = "AMD's sampled operations",
    .measure = Measure::accesses,
    .latency_unit = LatencyUnit::cycles,
    .hardware = Driver::ibs_op,
    .plan = plan_ibs,
};

}  // namespace addrtop
