#include "events/pmu.h"

#include <fmt/format.h>

#include <bit>

#include "model/error.h"
#include "model/text.h"
#include "model/units.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

// The bits of one config word that hold a field, from its lowest bit up.
struct Place {
  u64 perf_event_attr::*word;
  u64 mask;
};

Pmu::Files read_files(const std::string& folder) {
  Pmu::Files files;
  for (const std::string& name : list_folder(folder)) {
    const bool describes_another = name.ends_with(".scale") || name.ends_with(".unit") ||
                                   name.ends_with(".snapshot") || name.ends_with(".per-pkg");
    if (!describes_another) files.emplace(name, read_setting(fmt::format("{}/{}", folder, name)));
  }
  return files;
}

u64 perf_event_attr::*word_named(std::string_view name) {
  if (name == "config") return &perf_event_attr::config;
  if (name == "config1") return &perf_event_attr::config1;
  return name == "config2" ? &perf_event_attr::config2 : nullptr;
}

Error unknown_term(const Pmu& pmu, std::string_view term) {
  std::string fix = "its terms are:";
  for (const auto& [field, format] : pmu.formats) fix.append(" ").append(field);
  fix += " config config1 config2 period freq name";
  if (!pmu.events.empty()) fix += fmt::format("; 'addrtop list {}' shows its events", pmu.name);
  return usage_error(fmt::format("{} has no term or event '{}'", pmu.name, term), fix);
}

Place place_of(const Pmu& pmu, std::string_view field) {
  if (const auto word = word_named(field)) return {word, ~u64{0}};
  const auto found = pmu.formats.find(field);
  if (found == pmu.formats.end() && field != "config3") throw unknown_term(pmu, field);
  const std::string_view format = found == pmu.formats.end() ? field : found->second;
  const std::string_view word = format.substr(0, format.find(':'));
  if (word_named(word) == nullptr) {
    throw usage_error(
        fmt::format("the term '{}' sets {}, which addrtop cannot pass on", field, word),
        "leave it out, and use --filter instead");
  }
  // Bit ranges are written as CPU lists are.
  const auto bits = parse_cpu_list(format.substr(format.find(':') + 1));
  if (!bits || bits->back() > 63) {
    throw failure(fmt::format("cannot read the format '{}' of {}/{}", format, pmu.name, field),
                  "set those bits with config=, config1= or config2=");
  }
  Place place{word_named(word), 0};
  for (const u32 bit : *bits) place.mask |= u64{1} << bit;
  return place;
}

std::pair<std::string_view, std::optional<std::string_view>> split_term(std::string_view term) {
  const std::size_t equals = term.find('=');
  if (equals == std::string_view::npos) return {trim(term), std::nullopt};
  return {trim(term.substr(0, equals)), trim(term.substr(equals + 1))};
}

void apply_term(const Pmu& pmu, std::string_view term, perf_event_attr& attr) {
  const auto [key, text] = split_term(term);
  if (key == "name") return;
  const auto value = parse_integer(text.value_or("1"));
  if (!value) {
    throw usage_error(fmt::format("the term '{}' needs a number", term),
                      "write it in decimal, or in hex after 0x");
  }
  if (key != "period" && key != "freq") return set_field(pmu, key, *value, attr);
  if (!text || *value == 0) {
    throw usage_error(fmt::format("the term '{}' needs a number above 0", term),
                      fmt::format("write {}=1009, for example", key));
  }
  attr.freq = key == "freq";
  attr.sample_period = *value;
}

}  // namespace

std::optional<u64> Pmu::capability(std::string_view key) const {
  const auto found = caps.find(key);
  return found == caps.end() ? std::nullopt : parse_integer(found->second);
}

std::optional<Pmu> read_pmu(const std::string& devices, const std::string& name) {
  const std::string folder = fmt::format("{}/{}/", devices, name);
  const auto type = parse_integer(read_setting(folder + "type"));
  if (!type) return {};
  const auto own_cpus = read_text_file(folder + "cpus");
  const auto cpus = parse_cpu_list(trim(own_cpus ? *own_cpus : read_setting(folder + "cpumask")));
  // A kind of core whose CPUs are all offline serves none, not all.
  if (own_cpus && !cpus) return {};
  return Pmu{.name = name,
             .type = static_cast<u32>(*type),
             .cpus = cpus.value_or(std::vector<u32>{}),
             .is_core = name == "cpu" || own_cpus.has_value(),
             .formats = read_files(folder + "format"),
             .events = read_files(folder + "events"),
             .caps = read_files(folder + "caps")};
}

u64 largest_value(const Pmu& pmu, std::string_view field) {
  return ~u64{0} >> (64 - std::popcount(place_of(pmu, field).mask));
}

void set_field(const Pmu& pmu, std::string_view field, u64 value, perf_event_attr& attr) {
  if (const u64 largest = largest_value(pmu, field); value > largest) {
    throw usage_error(
        fmt::format("{} is too large for the term '{}' of {}", value, field, pmu.name),
        fmt::format("give at most {}", largest));
  }
  const auto [word, mask] = place_of(pmu, field);
  attr.*word &= ~mask;
  for (u64 rest = mask; rest != 0; rest &= rest - 1, value >>= 1) {
    attr.*word |= (value & 1) << std::countr_zero(rest);
  }
}

perf_event_attr encode_terms(const Pmu& pmu, std::string_view terms) {
  perf_event_attr attr{};
  attr.type = pmu.type;
  // The user's own terms win over those of a named event, wherever they stand.
  std::vector<std::string_view> own_terms;
  for (const std::string_view term : split_at(terms, ",")) {
    const auto event = pmu.events.find(trim(term));
    if (event == pmu.events.end()) {
      own_terms.push_back(term);
      continue;
    }
    for (const std::string_view part : split_at(event->second, ",")) {
      const auto [key, value] = split_term(part);
      if (value != "?") {
        apply_term(pmu, part, attr);
      } else if (terms.find(fmt::format("{}=", key)) == std::string_view::npos) {
        throw usage_error(fmt::format("the event {} needs a value for '{}'", event->first, key),
                          fmt::format("write {}/{},{}=N/", pmu.name, event->first, key));
      }
    }
  }
  for (const std::string_view term : own_terms) apply_term(pmu, term, attr);
  return attr;
}

}  // namespace addrtop
