#include "events/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "events/event_names.h"
#include "events/vendor_events.h"
#include "model/text.h"

namespace addrtop {
namespace {

void add_generic_events(bool has_counters, std::vector<CatalogEntry>& entries) {
  for (const GenericEvent& event : generic_events()) {
    const bool is_software = event.type == PERF_TYPE_SOFTWARE;
    const char* counter_kind = event.type == PERF_TYPE_HARDWARE ? "hardware" : "cache";
    entries.push_back({is_software ? "software" : counter_kind, event.name,
                       fmt::format("type={},config={:#x}", event.type, event.config),
                       is_software || has_counters});
  }
}

void add_pmu(const Pmu& pmu, std::vector<CatalogEntry>& entries) {
  for (const auto& [event, terms] : pmu.events) {
    entries.push_back({"pmu", fmt::format("{}/{}/", pmu.name, event), terms});
  }
  for (const auto& [field, bits] : pmu.formats) {
    entries.push_back({"term", fmt::format("{}/{}=N/", pmu.name, field), bits});
  }
}

}  // namespace

std::vector<CatalogEntry> list_events(const HardwareSupport& hardware) {
  const bool has_counters = std::ranges::any_of(hardware.pmus, &Pmu::is_core);
  std::vector<CatalogEntry> entries;

  add_generic_events(has_counters, entries);
  for (const Pmu& pmu : all_pmus(hardware)) add_pmu(pmu, entries);
  for (const VendorEvent& event : vendor_events()) {
    entries.push_back({"vendor", event.name, event.description, has_counters});
  }
  return entries;
}

std::vector<CatalogEntry> matching(std::vector<CatalogEntry> entries, std::string_view word) {
  std::erase_if(entries, [wanted = lower_case(word)](const CatalogEntry& entry) {
    const std::string text = fmt::format("{}\n{}\n{}", entry.kind, entry.name, entry.detail);
    return lower_case(text).find(wanted) == std::string::npos;
  });
  return entries;
}

}  // namespace addrtop
