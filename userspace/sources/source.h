#pragma once

#include <span>
#include <string>
#include <string_view>

#include "events/event_names.h"
#include "sources/source_plan.h"

namespace addrtop {

// What the samples of a source stand for.
enum class Measure {
  events,    // occurrences of the events that the user named, which samples tell apart
  time,      // CPU time: a sample's period is in ns
  faults,    // page faults, each made from a pair of events
  accesses,  // loads and stores
};

// What a source turns into events.
struct PlanInputs {
  const SourceRequest& request;
  const HardwareSupport& hardware;
  const FilterBounds& bounds;  // the hardware may drop whatever lies outside them
};

// All that is particular to one source. Help, `list`, `doctor`, the checks of flags, the reports
// and the exports follow from it.
struct SourceKind {
  std::string_view name;
  std::string_view help;
  Measure measure;
  LatencyUnit latency_unit = LatencyUnit::none;  // none leaves it to the events
  Driver hardware = Driver::generic;             // the kind of PMU without which it cannot run
  // Whether it counts every store but only the slow loads, so the two counts do not compare.
  bool counts_only_slow_loads = false;
  // The flag that tells it what to sample, and where a request holds that flag's values.
  std::string_view flag{};
  std::vector<std::string> SourceRequest::*subjects = nullptr;
  // A value of that flag which samples writes to `address`, for the checks of `doctor`.
  std::string (*example_subject)(u64 address) = nullptr;
  // Why a live run may have had no sample; empty for the usual explanation.
  std::string_view silence{};
  // The at_trait bits that its ips have on an architecture; null where its events decide that.
  u32 (*ip_traits)(std::string_view arch) = nullptr;
  // Fills in the plan's events, without periods or sample fields. Throws for a request that the
  // source cannot meet.
  void (*plan)(const PlanInputs& inputs, SourcePlan& plan);
};

// Every source, in the order in which help lists them. NAME_source is defined in NAME.cc.
#define ADDRTOP_SOURCES(SOURCE) \
  SOURCE(pebs)                  \
  SOURCE(ibs)                   \
  SOURCE(spe)                   \
  SOURCE(timer)                 \
  SOURCE(faults)                \
  SOURCE(watch)                 \
  SOURCE(event)

#define ADDRTOP_DECLARE_SOURCE(name) extern const SourceKind name##_source;
ADDRTOP_SOURCES(ADDRTOP_DECLARE_SOURCE)
#undef ADDRTOP_DECLARE_SOURCE

std::span<const SourceKind* const> all_sources();
// What --source takes: "auto", then the name of each source.
std::vector<std::string_view> source_names();
// The source of this name; null for "auto". Throws a usage error that lists the choices.
const SourceKind* parse_source(std::string_view name);
// The source that samples with `driver`; null for Driver::generic.
const SourceKind* source_with(Driver driver);

// What --source and -e can name on this host, as far as it holds `word`.
std::vector<CatalogEntry> list_catalog(const HardwareSupport& hardware, std::string_view word);

// The source that first took a run's samples, even if the run is a replay. Samples of an unknown
// origin, or of several, count as those of event_source.
const SourceKind& source_of(const RunInfo& info);
// The at_trait bits that this source gives to all of the run's ips.
u32 ip_traits_of_source(const RunInfo& info);

}  // namespace addrtop
