#include "sources/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace addrtop {
namespace {

#define ADDRTOP_ADDRESS_OF_SOURCE(name) &name##_source,
constexpr std::array known_sources{ADDRTOP_SOURCES(ADDRTOP_ADDRESS_OF_SOURCE)};
constexpr std::string_view automatic_name = "auto";

template <typename Value>
const SourceKind* find_source(const Value& value, Value SourceKind::*member) {
  const auto* found = std::ranges::find(known_sources, value, member);
  return found == known_sources.end() ? nullptr : *found;
}

}  // namespace

std::span<const SourceKind* const> all_sources() { return known_sources; }

std::vector<std::string_view> source_names() {
  std::vector names{automatic_name};
  for (const SourceKind* source : known_sources) names.push_back(source->name);
  return names;
}

const SourceKind* parse_source(std::string_view name) {
  const SourceKind* source = find_source(name, &SourceKind::name);
  if (source != nullptr || name == automatic_name) return source;
  throw usage_error(fmt::format("unknown source '{}'", name),
                    fmt::format("choose from: {}", fmt::join(source_names(), " ")));
}

const SourceKind* source_with(Driver driver) {
  return driver == Driver::generic ? nullptr : find_source(driver, &SourceKind::hardware);
}

std::vector<CatalogEntry> list_catalog(const HardwareSupport& hardware, std::string_view word) {
  std::vector<CatalogEntry> entries;
  for (const SourceKind* source : known_sources) {
    entries.push_back(
        {"source", std::string(source->name), std::string(source->help),
         source->hardware == Driver::generic || !pmus_with(source->hardware, hardware).empty()});
  }
  std::ranges::move(list_events(hardware), std::back_inserter(entries));
  return matching(std::move(entries), word);
}

const SourceKind& source_of(const RunInfo& info) {
  const std::string_view name = info.replay_of.empty() ? info.source : info.replay_of;
  const SourceKind* source = find_source(name, &SourceKind::name);
  return source != nullptr ? *source : event_source;
}

}  // namespace addrtop
