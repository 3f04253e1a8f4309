#include "counting/resolver.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "counting/counters.h"
#include "counting/presets.h"
#include "counting/uncore.h"
#include "events/event_names.h"
#include "events/event_syntax.h"
#include "events/vendor_events.h"
#include "model/error.h"
#include "model/text.h"
#include "model/units.h"
#include "system/privileges.h"

namespace addrtop::counting {
namespace {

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

}  // namespace addrtop::counting
