#include "counting/resolver.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "counting/counters.h"
#include "counting/presets.h"
#include "counting/resctrl.h"
#include "events/event_syntax.h"
#include "model/error.h"
#include "model/text.h"
#include "model/units.h"
#include "system/privileges.h"
#include "system/system_files.h"

namespace addrtop::counting {
namespace {

struct Unit {
  std::string name;
  double scale = 1;
};

bool is_box_of(std::string_view family, std::string_view pmu) {
  if (pmu.starts_with("uncore_") && !family.starts_with("uncore_")) pmu.remove_prefix(7);
  if (!pmu.starts_with(family)) return false;
  pmu.remove_prefix(family.size());
  return pmu.empty() ||
         (pmu.starts_with('_') && parse_integer(fmt::format("0x{}", pmu.substr(1))).has_value());
}

// The events for `text` where its PMU stands for several boxes, as uncore_imc or imc does for
// uncore_imc_0 and uncore_imc_1; otherwise `text` alone.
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

// The PMU with this number if it is beside the cores: a memory controller, an interconnect, RAPL.
std::optional<Pmu> other_pmu_of_type(u32 type, const HardwareSupport& hardware) {
  if (type < PERF_TYPE_MAX) return {};
  for (const std::string& name : hardware.other_pmus) {
    if (parse_integer(read_setting(fmt::format("{}/{}/type", hardware.devices, name))) == type) {
      return read_pmu(hardware.devices, name);
    }
  }
  return {};
}

// The unit of the event of `pmu` that `text` names, if it names one.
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

std::size_t kinds_of_core(const HardwareSupport& hardware) {
  return static_cast<std::size_t>(std::ranges::count(hardware.pmus, true, &Pmu::is_core));
}

std::vector<EventSpec> events_to_count(const std::string& text, const HardwareSupport& hardware) {
  std::vector<EventSpec> events = parse_events(on_every_box(text, hardware), hardware);
  // All that serves only sampling goes.
  std::erase_if(events, [](const EventSpec& event) { return event.role == EventRole::leader; });
  for (EventSpec& event : events) {
    if (event.watch && !event.watch->symbol.empty()) {
      throw usage_error(fmt::format("the event '{}' names a variable", text),
                        "give its address to count it, or sample it with record --watch");
    }
    event.attr.sample_period = 0;
    event.attr.freq = 0;
    event.attr.precise_ip = 0;
  }
  return events;
}

bool happens_only_in_kernel(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && (attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                             attr.config == PERF_COUNT_SW_CPU_MIGRATIONS ||
                                             attr.config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

void leave_out_kernel(EventSpec& event, Quantity& quantity) {
  perf_event_attr& attr = event.attr;
  if (attr.exclude_kernel != 0 || attr.exclude_user != 0) return;
  // Such an event would open, and give a false 0.
  if (happens_only_in_kernel(attr)) return;
  attr.exclude_kernel = attr.exclude_hv = 1;
  if (!is_clock(attr)) quantity.is_user_only = true;
}

Term term_for(const std::string& text, const CountingHost& host, Quantity& quantity) {
  const HardwareSupport& hardware = host.hardware;
  Term term{events_to_count(text, hardware)};
  for (EventSpec& event : term.events) {
    if (is_clock(event.attr)) quantity.unit = "ns";
    if (const auto pmu = other_pmu_of_type(event.attr.type, hardware)) {
      const Unit unit = unit_of(text, *pmu, hardware);
      if (&event != term.events.data() && unit.scale != quantity.scale) {
        throw usage_error(fmt::format("several PMUs have '{}', in different units", text),
                          fmt::format("name one, as in {}", event.name));
      }
      quantity.unit = unit.name;
      quantity.scale = unit.scale;
      event.cpus = pmu->cpus;
      if (!event.cpus.empty()) term.reach = Reach::uncore;
    } else if (kinds_of_core(hardware) <= 1) {
      event.cpus.clear();
    } else if (!event.cpus.empty()) {
      const bool has_all = term.events.size() == kinds_of_core(hardware);
      term.reach = has_all ? Reach::by_kind_of_core : Reach::some_cores;
    }
    if (!host.may_count_kernel && term.reach != Reach::uncore) leave_out_kernel(event, quantity);
  }
  return term;
}

// Cheaper than parsing, which would go on to search every uncore PMU.
bool cores_know(std::string_view name, const HardwareSupport& hardware) {
  try {
    return is_event_name(name, hardware) || encode_vendor_event(std::string(name));
  } catch (const Error&) {
    return false;  // the event exists here, but not with this unit mask
  }
}

std::string_view label_of(Vendor vendor) {
  if (vendor == Vendor::intel) return "intel:";
  if (vendor == Vendor::amd) return "amd:";
  return vendor == Vendor::arm ? "arm:" : "";
}

// False if the recipe is for other CPUs.
bool follow_recipe(std::string_view recipe, const CountingHost& host, Quantity& quantity) {
  std::vector<std::string_view> words = split_at(recipe, " ");
  if (words[0].ends_with(':')) {
    if (words[0] != label_of(host.hardware.vendor)) return false;
    words.erase(words.begin());
  }
  for (std::size_t i = 0; i < words.size(); i += 2) {
    const std::vector<std::string_view> parts = split_at(words[i], "*");
    if (!cores_know(parts.back(), host.hardware)) return false;
    Term term = term_for(std::string(parts.back()) + quantity.modifiers, host, quantity);
    if (term.reach == Reach::some_cores) return false;
    if (parts.size() == 2) term.factor = static_cast<int>(parse_integer(parts[0]).value());
    if (i > 0 && words[i - 1] == "-") term.factor = -term.factor;
    quantity.terms.push_back(std::move(term));
  }
  quantity.formula = fmt::format("{}", fmt::join(words, " "));
  return true;
}

Quantity resolve_preset(const Preset& preset, const Quantity& blank, const CountingHost& host) {
  std::optional<Error> refusal;
  for (const std::string_view recipe : split_at(preset.recipes, "|")) {
    Quantity quantity = blank;
    quantity.identity = preset.name;
    if (!follow_recipe(recipe, host, quantity)) continue;
    try {
      host.try_out(quantity);
      return quantity;
    } catch (const Error& error) {
      if (error.reason() == Reason::other) throw;
      if (!refusal) refusal = error;
    }
  }
  if (refusal) throw std::move(*refusal);
  throw failure(Reason::unavailable,
                fmt::format("no event of this CPU is known to count {}", preset.description),
                "'addrtop list preset' shows what this host has, and 'addrtop list vendor' "
                "the CPU's own events");
}

Quantity resolve_sum(const std::string& name, const CountingHost& host) {
  const std::string base = name.substr(0, name.find(':'));
  Quantity quantity{
      .name = name, .identity = lower_case(base), .modifiers = name.substr(base.size())};
  if (const Preset* preset = find_preset(base)) return resolve_preset(*preset, quantity, host);
  if (quantity.identity.starts_with("papi_")) {
    throw usage_error(fmt::format("unknown preset '{}'", base), "'addrtop list PAPI' shows them");
  }
  quantity.formula = name;
  quantity.terms.push_back(term_for(name, host, quantity));
  if (name.find("name=") != std::string::npos) quantity.name = quantity.terms[0].events[0].name;
  host.try_out(quantity);
  return quantity;
}

Quantity resolve_metric(const Metric& metric, const std::string& name, const CountingHost& host) {
  const std::string modifiers = name.substr(std::min(name.find(':'), name.size()));
  Quantity ratio = resolve_sum(metric.dividend + modifiers, host);
  Quantity divisor = resolve_sum(metric.divisor + modifiers, host);
  const auto bracketed = [](const Quantity& sum) {
    return sum.terms.size() > 1 ? "(" + sum.formula + ")" : sum.formula;
  };
  ratio.name = name;
  ratio.identity = metric.name;
  ratio.formula = fmt::format("{} / {}", bracketed(ratio), bracketed(divisor));
  ratio.divisor = std::move(divisor.terms);
  host.try_out(ratio);
  return ratio;
}

Error malformed_list(std::string_view list, std::string_view why) {
  return with_reason(usage_error(fmt::format("the list of events '{}' {}", list, why),
                                 "write it as page-faults,{cycles,instructions}:u"));
}

std::vector<std::string_view> split_items(std::string_view list) {
  auto [items, missing, has_nested_group] = split_event_list(list);
  if (has_nested_group) throw malformed_list(list, "has a group inside a group");
  if (missing != 0) throw malformed_list(list, fmt::format("lacks its last {}", missing));
  if (items.empty()) throw malformed_list(list, "is empty");
  return std::move(items);
}

}  // namespace

CountingHost this_counting_host() {
  return {probe_hardware(), may_sample_kernel(current_privileges()), [](const Quantity& quantity) {
            Counters::try_out(Layout({&quantity, 1}), {.threads = {static_cast<u32>(::gettid())}});
          }};
}

Error with_reason(const Error& error) {
  if (error.reason() != Reason::other) return error;
  const bool is_usage = error.kind() == Error::Kind::usage;
  return {error.kind(), error.what(), error.fix(),
          is_usage ? Reason::unknown_event : Reason::unavailable};
}

Quantity resolve(const std::string& name, const CountingHost& host) {
  try {
    const Metric* metric = find_metric(name.substr(0, name.find(':')));
    return metric != nullptr ? resolve_metric(*metric, name, host) : resolve_sum(name, host);
  } catch (const Error& error) {
    throw with_reason(error);
  }
}

std::vector<std::vector<std::string>> split_into_groups(std::string_view list) {
  std::vector<std::vector<std::string>> groups;
  for (const std::string_view item : split_items(trim(list))) {
    std::vector<std::string>& names = groups.emplace_back();
    if (!item.starts_with('{')) {
      names.emplace_back(item);
      continue;
    }
    const std::size_t end = item.find('}');
    const std::string_view modifiers = item.substr(end + 1);
    if (item.rfind('{') != 0) throw malformed_list(list, "lacks a comma between its groups");
    if (!modifiers.empty() && !modifiers.starts_with(':')) {
      throw malformed_list(list, "lacks a comma or a colon after its }");
    }
    for (const std::string_view name : split_items(item.substr(1, end - 1))) {
      names.push_back(fmt::format("{}{}", name, modifiers));
    }
  }
  return groups;
}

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
