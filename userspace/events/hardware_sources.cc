#include "events/hardware_sources.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "events/drivers.h"
#include "events/event_names.h"
#include "model/vocabulary.h"

namespace addrtop {
namespace {

// The parts of the hardware filter's description.
using Notes = std::vector<std::string>;

constexpr u64 usual_ldlat = 30;
constexpr u64 least_pebs_ldlat = 3;  // the hardware's minimum; no load is that fast
constexpr u64 ibs_ldlat_step = 128;
constexpr u64 most_ibs_ldlat = 2048;
constexpr u64 spe_l1_refill = bit(3);
constexpr u64 spe_tlb_walk = bit(5);

constexpr u64 within_core = bit(AT_LEVEL_L1) | bit(AT_LEVEL_LFB) | bit(AT_LEVEL_L2);
// Bit 0 is the unknown level.
constexpr u64 maybe_no_l1_miss = bit(0) | bit(AT_LEVEL_L1);
// IBS also reports uncached and I/O accesses, which pass the caches by without missing them.
constexpr u64 maybe_no_l3_miss = maybe_no_l1_miss | within_core | bit(AT_LEVEL_L1_MISS) |
                                 bit(AT_LEVEL_L2_MISS) | bit(AT_LEVEL_L3) | bit(AT_LEVEL_CACHE) |
                                 bit(AT_LEVEL_UNCACHED) | bit(AT_LEVEL_IO);

void note(Notes& notes, std::string text) {
  if (std::ranges::find(notes, text) == notes.end()) notes.push_back(std::move(text));
}

// Hardware keeps what is greater than ldlat, and the filter also what is equal to its bound.
u64 ldlat_below(const FilterBounds& bounds) {
  return std::max<u64>(bounds.least_latency.value_or(0), 1) - 1;
}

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

void plan_pebs(const Pmu& pmu, const HardwareSupport& hardware, const FilterBounds& bounds,
               std::vector<EventSpec>& events, Notes& notes) {
  const bool has_stores = pmu.events.contains("mem-stores");
  const bool stores =
      has_stores && bounds.allows_op(AT_OP_STORE) && (!bounds.least_latency || times_stores(pmu));
  const bool loads = bounds.allows_op(AT_OP_LOAD) || !stores;
  if (!has_stores && !bounds.allows_op(AT_OP_LOAD) && bounds.allows_op(AT_OP_STORE)) {
    throw failure("missing hardware: the filter keeps only stores, and this CPU samples only loads",
                  "filter for loads, or catch the stores to one address with --watch ADDRESS:w");
  }
  if (loads != stores) note(notes, loads ? "loads" : "stores");
  if (loads) {
    std::string terms = "mem-loads";
    if (pmu.formats.contains("ldlat")) {
      const u64 ldlat = pebs_ldlat(pmu, bounds);
      terms += fmt::format(",ldlat={}", ldlat);
      note(notes, fmt::format("{}latency > {} cycles", stores ? "load " : "", ldlat));
    }
    add_group({pebs_event(pmu, terms, hardware)}, hardware, events);
  }
  if (stores) events.push_back(pebs_event(pmu, "mem-stores", hardware));
}

EventSpec ibs_event(const Pmu& pmu, const FilterBounds& bounds, Notes& notes) {
  // Counting operations, not cycles, makes the samples scale to numbers of accesses.
  std::string terms = pmu.formats.contains("cnt_ctl") ? "cnt_ctl=1" : "config=0";
  if (pmu.formats.contains("l3missonly") && (bounds.levels & maybe_no_l3_miss) == 0) {
    terms += ",l3missonly=1";
    note(notes, "L3 misses");
    // ldlat brings l3missonly with it, so alone it would lose the slow hits.
    const u64 ldlat =
        std::min(ldlat_below(bounds) / ibs_ldlat_step * ibs_ldlat_step, most_ibs_ldlat);
    if (pmu.formats.contains("ldlat") && ldlat != 0) {
      terms += fmt::format(",ldlat={}", ldlat);
      note(notes, fmt::format("loads, latency > {} cycles", ldlat));
    }
  }
  return event_on(pmu, terms);
}

EventSpec spe_event(const Pmu& pmu, const FilterBounds& bounds, Notes& notes) {
  bool loads = bounds.allows_op(AT_OP_LOAD);
  bool stores = bounds.allows_op(AT_OP_STORE);
  // Either filter passes the atomics that both load and store. With none, branches would pass too.
  if (!loads && !stores) loads = stores = true;
  std::string terms = "ts_enable=1";
  if (pmu.formats.contains("jitter")) terms += ",jitter=1";
  if (loads) terms += ",load_filter=1";
  if (stores) terms += ",store_filter=1";
  note(notes, loads == stores ? "loads and stores" : (loads ? "loads" : "stores"));

  if (bounds.least_latency.value_or(0) != 0 && pmu.formats.contains("min_latency")) {
    const u64 least = std::min(bounds.least_latency.value_or(0), largest_value(pmu, "min_latency"));
    terms += fmt::format(",min_latency={}", least);
    note(notes, fmt::format("latency >= {} cycles", least));
  }
  const u64 needed = ((bounds.levels & maybe_no_l1_miss) == 0 ? spe_l1_refill : 0) |
                     (bounds.needs_tlb_miss ? spe_tlb_walk : 0);
  if (needed != 0 && pmu.formats.contains("event_filter")) {
    terms += fmt::format(",event_filter={:#x}", needed);
    if ((needed & spe_l1_refill) != 0) note(notes, "L1 misses");
    if ((needed & spe_tlb_walk) != 0) note(notes, "TLB misses");
  }
  return event_on(pmu, terms);
}

void push_down_mode(const FilterBounds& bounds, std::vector<EventSpec>& events, Notes& notes) {
  if (bounds.allows_user == bounds.allows_kernel) return;
  for (EventSpec& event : events) {
    event.attr.exclude_user = !bounds.allows_user;
    event.attr.exclude_kernel = !bounds.allows_kernel;
    event.attr.exclude_hv = !bounds.allows_kernel;
  }
  note(notes, bounds.allows_user ? "user mode" : "kernel mode");
}

}  // namespace

void plan_hardware_source(const HardwareSupport& hardware, const FilterBounds& bounds,
                          SourcePlan& plan) {
  Notes notes;
  for (const Pmu* pmu : pmus_of_source(hardware, plan.source)) {
    if (plan.source == "pebs") {
      plan_pebs(*pmu, hardware, bounds, plan.events, notes);
      continue;
    }
    const auto make_event = plan.source == "ibs" ? ibs_event : spe_event;
    recognise_driver(plan.events.emplace_back(make_event(*pmu, bounds, notes)), hardware);
  }
  // IBS interrupts in every mode, so nothing would be saved.
  if (plan.source != "ibs") push_down_mode(bounds, plan.events, notes);
  plan.hardware_filter = fmt::format("{}", fmt::join(notes, ", "));
}

}  // namespace addrtop
