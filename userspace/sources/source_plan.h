#pragma once

#include <algorithm>

#include "events/event_spec.h"
#include "events/hardware.h"
#include "model/extra_state.h"
#include "model/filter_bounds.h"
#include "model/units.h"
#include "system/host.h"

// From flags to perf events, in two steps: the filter is compiled between them, since it needs the
// source's latency unit, and the events need its bounds. Neither step opens an event, and both
// throw for a request that the source cannot meet.
namespace addrtop {

struct SourceKind;

enum class Path { automatic, bpf, mmap };

std::string_view name_of(Path path);

// The flags that choose what is sampled, and what the user is allowed.
struct SourceRequest {
  const SourceKind* source = nullptr;  // null leaves the choice to choose_source()
  std::vector<std::string> events;
  std::vector<std::string> watches;
  std::optional<u64> period;
  std::optional<u64> frequency;
  std::optional<Latency> min_latency;  // the filter's, which bears on the choice of source
  Path path = Path::automatic;
  bool can_use_bpf = true;
  bool bpf_sees_physical_addresses = true;  // of events other than IBS, whose driver gives them
  bool can_sample_kernel = true;
  bool can_decode_pt = true;
  bool follows_children = true;
  std::vector<std::string> counters;  // events to read with each sample
  ExtraState extra;
};

struct SourceChoice {
  const SourceKind* source = nullptr;
  std::string reason;  // why `auto` chose it; empty if it was asked for
  LatencyUnit latency_unit = LatencyUnit::none;
  Path path = Path::bpf;  // never automatic
};

// Whoever opens the events sets disabled, inherit, enable_on_exec, the clock and wakeup_watermark.
struct SourcePlan : SourceChoice {
  std::vector<EventSpec> events{};
  ExtraState extra{};
  std::vector<std::string> hardware_filter{};  // as in "loads" and "latency > 199 cycles"
  u64 fault_period = 1;
  std::vector<u64> midrs{};  // by CPU; they tell how to read SPE's data sources

  [[nodiscard]] bool uses(Driver driver) const {
    return std::ranges::count(events, driver, &EventSpec::driver) != 0;
  }
  [[nodiscard]] bool has(EventRole role) const {
    return std::ranges::count(events, role, &EventSpec::role) != 0;
  }
  // Batched PEBS and SPE stamp their samples with perf's own clock, and not CLOCK_MONOTONIC.
  [[nodiscard]] bool hardware_takes_times() const {
    return uses(Driver::spe) || (path == Path::mmap && uses(Driver::pebs));
  }
};

// Whether samples carry counter values. Their events are then opened once for each thread, or they
// would count on one CPU only.
inline bool reads_counters(const SourcePlan& plan) {
  return std::ranges::any_of(plan.events, [](const EventSpec& event) {
    return (event.attr.sample_type & PERF_SAMPLE_READ) != 0;
  });
}

SourceChoice choose_source(const SourceRequest& request, const HardwareSupport& hardware);

SourcePlan plan_source(const SourceRequest& request, const SourceChoice& choice,
                       const HardwareSupport& hardware, const FilterBounds& bounds);

}  // namespace addrtop
