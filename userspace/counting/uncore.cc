#include "counting/uncore.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "events/event_names.h"
#include "model/text.h"
#include "model/units.h"
#include "system/system_files.h"

namespace addrtop::counting {
namespace {

bool is_box_of(std::string_view family, std::string_view pmu) {
  if (pmu.starts_with("uncore_") && !family.starts_with("uncore_")) pmu.remove_prefix(7);
  if (!pmu.starts_with(family)) return false;
  pmu.remove_prefix(family.size());
  return pmu.empty() ||
         (pmu.starts_with('_') && parse_integer(fmt::format("0x{}", pmu.substr(1))).has_value());
}

}  // namespace

std::vector<std::string> on_every_box(const std::string& text, const HardwareSupport& hardware) {
  const std::size_t slash = text.find('/');
  if (slash == std::string::npos) return {text};
  const std::string family = text.substr(0, slash);
  if (std::ranges::count(hardware.other_pmus, family) != 0 || is_event_name(family, hardware)) {
    return {text};
  }
  std::vector<std::string> texts;
  for (const std::string& pmu : hardware.other_pmus) {
    if (is_box_of(family, pmu)) texts.push_back(pmu + text.substr(slash));
  }
  if (texts.empty()) texts.push_back(text);
  return texts;
}

std::optional<Pmu> other_pmu_of_type(u32 type, const HardwareSupport& hardware) {
  if (type < PERF_TYPE_MAX) return {};
  for (const std::string& name : hardware.other_pmus) {
    if (parse_integer(read_setting(fmt::format("{}/{}/type", hardware.devices, name))) == type) {
      return read_pmu(hardware.devices, name);
    }
  }
  return {};
}

Unit unit_of(std::string_view text, const Pmu& pmu, const HardwareSupport& hardware) {
  for (const std::string_view word : split_at(text, "/,: ")) {
    if (!pmu.events.contains(word)) continue;
    const std::string file = fmt::format("{}/{}/events/{}", hardware.devices, pmu.name, word);
    Unit unit{read_setting(file + ".unit")};
    const std::string scale = read_setting(file + ".scale");
    if (scale.empty()) return unit;
    // Unlike strtod, this ignores the locale of the program that we are part of.
    const char* end = scale.data() + scale.size();
    const auto parsed = std::from_chars(scale.data(), end, unit.scale);
    if (parsed.ec != std::errc{} || parsed.ptr != end || !std::isfinite(unit.scale)) {
      throw failure(fmt::format("cannot read the scale '{}' in {}.scale", scale, file),
                    "name the event by its terms, which gives the bare count");
    }
    return unit;
  }
  return {};
}

}  // namespace addrtop::counting
