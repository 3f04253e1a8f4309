#pragma once

#include <algorithm>

#include "model/vocabulary.h"
#include "sources/source_plan.h"

// What PEBS, IBS and SPE share in moving a filter into the hardware, which drops as much as it can
// without touching a sample within the filter's bounds.
namespace addrtop {

constexpr u64 within_core = bit(AT_LEVEL_L1) | bit(AT_LEVEL_LFB) | bit(AT_LEVEL_L2);
// Bit 0 is the unknown level.
constexpr u64 maybe_no_l1_miss = bit(0) | bit(AT_LEVEL_L1);

inline void note_hardware_filter(SourcePlan& plan, std::string text) {
  if (std::ranges::count(plan.hardware_filter, text) == 0)
    plan.hardware_filter.push_back(std::move(text));
}

// Hardware keeps what is greater than ldlat, and the filter also what is equal to its bound.
inline u64 ldlat_below(const FilterBounds& bounds) {
  return std::max<u64>(bounds.least_latency.value_or(0), 1) - 1;
}

inline void push_down_mode(const FilterBounds& bounds, SourcePlan& plan) {
  if (bounds.allows_user == bounds.allows_kernel) return;
  for (EventSpec& event : plan.events) {
    event.attr.exclude_user = !bounds.allows_user;
    event.attr.exclude_kernel = !bounds.allows_kernel;
    event.attr.exclude_hv = !bounds.allows_kernel;
  }
  note_hardware_filter(plan, bounds.allows_user ? "user mode" : "kernel mode");
}

}  // namespace addrtop
