#include "counting/catalog.h"

#include <fmt/format.h>

#include "counting/presets.h"
#include "counting/resctrl.h"
#include "model/error.h"

namespace addrtop::counting {

std::vector<CatalogEntry> list_countable(const CountingHost& host, std::string_view word) {
  std::vector<CatalogEntry> entries;
  for (const Preset& preset : presets()) {
    entries.push_back({"preset", preset.name, preset.description});
    entries.push_back({"preset", preset.papi_name, fmt::format("the same as {}", preset.name)});
  }
  for (const Metric& metric : metrics()) {
    entries.push_back({"metric", metric.name, metric.description});
  }
  for (const ResctrlEvent& event : resctrl_events) {
    entries.push_back({"resctrl", event.name, event.description});
  }
  entries = matching(std::move(entries), word);
  for (CatalogEntry& entry : entries) {
    try {
      if (const ResctrlEvent* event = find_resctrl_event(entry.name)) {
        require_resctrl_event(*event, resctrl_mount);
      } else {
        entry.detail += " = " + resolve(entry.name, host).formula;
      }
    } catch (const Error& error) {
      entry.available = false;
      entry.detail += fmt::format("; {}", error.what());
    }
  }
  return entries;
}

}  // namespace addrtop::counting
