#pragma once

#include <string>
#include <vector>

#include "events/event_spec.h"
#include "events/hardware.h"

namespace addrtop {

// An event that the kernel numbers alike on every CPU: software, hardware or cache.
struct GenericEvent {
  std::string name;
  u32 type;
  u64 config;
};

std::vector<GenericEvent> generic_events();

// The events for a name without modifiers: one, or one for each PMU that has it. In turn, `name`
// is tried as a generic event, a raw code, an event in sysfs, and one that libpfm4 knows.
std::vector<EventSpec> events_named(std::string_view name, const HardwareSupport& hardware);

// Whether `name` is a generic event, a raw code or a core's event in sysfs.
bool is_event_name(std::string_view name, const HardwareSupport& hardware);
// The events for name/terms/, as in page-faults/period=10/, where is_event_name(name).
std::vector<EventSpec> events_named_with(std::string_view name, std::string_view terms,
                                         const HardwareSupport& hardware);

// The events for pmu/terms/. `cpu` stands for every kind of core, `arm_spe` for each arm_spe_N.
std::vector<EventSpec> events_of_pmu(std::string_view pmu, std::string_view terms,
                                     const HardwareSupport& hardware);

EventSpec event_on(const Pmu& pmu, std::string_view terms);

// Something that --source or -e can name.
struct CatalogEntry {
  std::string kind;  // source, software, hardware, cache, pmu, term or vendor
  std::string name;
  std::string detail;
  bool available = true;
};

std::vector<CatalogEntry> list_events(const HardwareSupport& hardware);

// The entries that hold `word` in their kind, name or detail, in either case.
std::vector<CatalogEntry> matching(std::vector<CatalogEntry> entries, std::string_view word);

// The functions below know the names in the CPU makers' manuals, through libpfm4, which is loaded
// by the first call. Without that library they know none.

bool has_vendor_names();

// Encodes a name such as MEM_LOAD_RETIRED.L3_MISS or skx::MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=64.
// Nothing if there is no such event; throws a usage error if there is, and the rest of `name` is
// wrong.
std::optional<perf_event_attr> encode_vendor_event(const std::string& name);

struct VendorEvent {
  std::string name;
  std::string description;
};

// The events of this CPU's cores, one for each unit mask.
std::vector<VendorEvent> vendor_events();

}  // namespace addrtop
