#include "events/event_names.h"

#include <fmt/format.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <array>

#include "model/text.h"
#include "model/units.h"

namespace addrtop {
namespace {

// Each in the order of the kernel's numbers.
constexpr std::array caches{"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"};
constexpr std::array accesses{"load", "store", "prefetch"};
constexpr std::array plurals{"loads", "stores", "prefetches"};

void add_cache_events(std::vector<GenericEvent>& events) {
  for (u64 cache = 0; cache < caches.size(); ++cache) {
    for (u64 access = 0; access < accesses.size(); ++access) {
      const bool is_read_only =
          cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU;
      if (is_read_only && access != PERF_COUNT_HW_CACHE_OP_READ) continue;
      if (cache == PERF_COUNT_HW_CACHE_L1I && access == PERF_COUNT_HW_CACHE_OP_WRITE) continue;
      const u64 config = cache | access << 8;
      events.push_back(
          {fmt::format("{}-{}", caches.at(cache), plurals.at(access)), PERF_TYPE_HW_CACHE, config});
      events.push_back({fmt::format("{}-{}-misses", caches.at(cache), accesses.at(access)),
                        PERF_TYPE_HW_CACHE, config | u64{PERF_COUNT_HW_CACHE_RESULT_MISS} << 16});
    }
  }
}

// Where the cores differ, the kernel wants to be told which kind an event is for.
std::vector<EventSpec> on_every_kind_of_core(std::string_view name, u32 type, u64 config,
                                             const HardwareSupport& hardware) {
  EventSpec plain{.name = std::string(name)};
  plain.attr.type = type;
  plain.attr.config = config;
  const bool is_hybrid = std::ranges::count(hardware.pmus, true, &Pmu::is_core) > 1;
  if (type == PERF_TYPE_SOFTWARE || !is_hybrid) return {plain};
  std::vector<EventSpec> events;
  for (const Pmu& pmu : hardware.pmus) {
    if (!pmu.is_core) continue;
    EventSpec& event = events.emplace_back(plain);
    event.name = fmt::format("{}/{}/", pmu.name, name);
    event.cpus = pmu.cpus;
    if (type == PERF_TYPE_RAW) {
      event.attr.type = pmu.type;
    } else {
      event.attr.config |= u64{pmu.type} << PERF_PMU_TYPE_SHIFT;
    }
  }
  return events;
}

std::optional<GenericEvent> find_generic(std::string_view name) {
  const std::string wanted = lower_case(name);
  for (const GenericEvent& event : generic_events()) {
    if (lower_case(event.name) == wanted) return event;
  }
  return {};
}

std::optional<u64> raw_code(std::string_view name) {
  if (!name.starts_with('r')) return {};
  return parse_integer(fmt::format("0x{}", name.substr(name.starts_with("r0x") ? 3 : 1)));
}

std::vector<EventSpec> sysfs_events(std::string_view name, const std::vector<Pmu>& pmus) {
  std::vector<EventSpec> events;
  for (const Pmu& pmu : pmus) {
    if (pmu.events.contains(name)) events.push_back(event_on(pmu, name));
    if (pmu.name == name && !pmu.is_core) events.push_back(event_on(pmu, ""));
  }
  return events;
}

Error unknown_event(std::string_view name, const HardwareSupport& hardware) {
  std::vector<std::string> known;
  for (const GenericEvent& event : generic_events()) known.push_back(event.name);
  for (const Pmu& pmu : hardware.pmus) {
    for (const auto& [event, terms] : pmu.events) known.push_back(event);
  }
  const auto distance = [wanted = lower_case(name)](const std::string& other) {
    return edit_distance(wanted, lower_case(other));
  };
  const std::string nearest = std::ranges::min(known, {}, distance);
  const bool is_near = distance(nearest) <= name.size() / 3;
  return usage_error(
      fmt::format("unknown event '{}'", name),
      fmt::format("{} '{}'; 'addrtop list' shows all events{}",
                  is_near ? "the nearest is" : "name one such as",
                  is_near ? nearest : "page-faults",
                  has_vendor_names() ? "" : ", and the CPU maker's once libpfm4 is installed"));
}

Error unknown_pmu(std::string_view name, const HardwareSupport& hardware) {
  if (name == "ibs_op" || name == "ibs_fetch")
    return hardware_unavailable(Driver::ibs_op, hardware);
  if (name.starts_with("arm_spe") && hardware.sampler != Driver::spe) {
    return hardware_unavailable(Driver::spe, hardware);
  }
  if (name == "cpu") {
    return failure(Reason::unavailable,
                   fmt::format("missing hardware: this host exposes no PMU for its cores{}",
                               hardware.in_virtual_machine ? " (it is a virtual machine)" : ""),
                   "use a software event, such as page-faults or cpu-clock");
  }
  std::string fix = "choose from:";
  for (const Pmu& pmu : hardware.pmus) fix.append(" ").append(pmu.name);
  for (const std::string& other : hardware.other_pmus) {
    if (!other.starts_with("uncore_")) fix.append(" ").append(other);
  }
  return usage_error(fmt::format("unknown PMU '{}'", name), fix);
}

// On a core's PMU, a generic name or a raw code may stand among the terms: cpu_atom/cycles/.
EventSpec event_on_core(const Pmu& pmu, std::string_view terms, bool is_hybrid) {
  std::string rest;
  std::optional<GenericEvent> generic;
  for (const std::string_view term : split_at(terms, ",")) {
    const bool is_own = pmu.events.contains(term) || pmu.formats.contains(term);
    const auto named = is_own ? std::nullopt : find_generic(term);
    const auto code = is_own ? std::nullopt : raw_code(term);
    if (named && named->type != PERF_TYPE_SOFTWARE) {
      generic = named;
    } else {
      rest += code ? fmt::format("config={},", *code) : fmt::format("{},", term);
    }
  }
  EventSpec event = event_on(pmu, rest);
  event.name = fmt::format("{}/{}/", pmu.name, terms);
  if (generic) {
    event.attr.type = generic->type;
    event.attr.config = generic->config | (is_hybrid ? u64{pmu.type} << PERF_PMU_TYPE_SHIFT : 0);
  }
  return event;
}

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

std::vector<GenericEvent> generic_events() {
  std::vector<GenericEvent> events{
      {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
      {"faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
      {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
      {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
      {"alignment-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS},
      {"emulation-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
      {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
      {"task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
      {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
      {"cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
      {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
      {"migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
      {"cgroup-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CGROUP_SWITCHES},
      {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
      {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
      {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
      {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
      {"cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
      {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
      {"branch-instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
      {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
      {"bus-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES},
      {"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
      {"stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
      {"stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
  };
  add_cache_events(events);
  return events;
}

EventSpec event_on(const Pmu& pmu, std::string_view terms) {
  return {.name = fmt::format("{}/{}/", pmu.name, terms),
          .attr = encode_terms(pmu, terms),
          .cpus = pmu.cpus};
}

std::vector<EventSpec> events_named(std::string_view name, const HardwareSupport& hardware) {
  if (const auto generic = find_generic(name)) {
    return on_every_kind_of_core(name, generic->type, generic->config, hardware);
  }
  if (const auto code = raw_code(name)) {
    return on_every_kind_of_core(name, PERF_TYPE_RAW, *code, hardware);
  }
  if (auto events = sysfs_events(name, hardware.pmus); !events.empty()) return events;
  if (const auto attr = encode_vendor_event(std::string(name))) {
    return {{.name = std::string(name), .attr = *attr}};
  }
  if (auto events = sysfs_events(name, all_pmus(hardware)); !events.empty()) return events;
  if ((name == "mem-loads" || name == "mem-stores") && hardware.sampler != Driver::pebs) {
    throw hardware_unavailable(Driver::pebs, hardware);
  }
  throw unknown_event(name, hardware);
}

bool is_event_name(std::string_view name, const HardwareSupport& hardware) {
  return find_generic(name) || raw_code(name) ||
         std::ranges::any_of(hardware.pmus,
                             [name](const Pmu& pmu) { return pmu.events.contains(name); });
}

std::vector<EventSpec> events_named_with(std::string_view name, std::string_view terms,
                                         const HardwareSupport& hardware) {
  std::vector<EventSpec> events;
  if (!find_generic(name) && !raw_code(name)) {
    for (const Pmu& pmu : hardware.pmus) {
      if (pmu.events.contains(name))
        events.push_back(event_on(pmu, fmt::format("{},{}", name, terms)));
    }
    return events;
  }
  const perf_event_attr given = encode_terms({.name = std::string(name)}, terms);
  events = events_named(name, hardware);
  for (EventSpec& event : events) {
    event.attr.config |= given.config;
    event.attr.config1 = given.config1;
    event.attr.config2 = given.config2;
    event.attr.freq = given.freq;
    event.attr.sample_period = given.sample_period;
  }
  return events;
}

std::vector<EventSpec> events_of_pmu(std::string_view pmu, std::string_view terms,
                                     const HardwareSupport& hardware) {
  const bool is_hybrid = std::ranges::count(hardware.pmus, true, &Pmu::is_core) > 1;
  std::vector<EventSpec> events;
  for (const Pmu& known : hardware.pmus) {
    if (known.is_core && (pmu == known.name || pmu == "cpu")) {
      events.push_back(event_on_core(known, terms, is_hybrid));
    } else if (pmu == "arm_spe" && known.name.starts_with(pmu)) {
      events.push_back(event_on(known, terms));
    }
  }
  if (!events.empty()) return events;
  if (const auto other = find_pmu(hardware, pmu)) return {event_on(*other, terms)};
  throw unknown_pmu(pmu, hardware);
}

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
