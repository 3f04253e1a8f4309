#include "sources/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "events/event_syntax.h"
#include "events/trace_pmus.h"
#include "sources/lead_up.h"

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

// No access to memory takes this long unless it faults.
constexpr u64 fault_threshold_ns = 10'000;

bool has_subjects(const SourceKind& source, const SourceRequest& request) {
  return source.subjects != nullptr && !(request.*source.subjects).empty();
}

SourceChoice choose_automatically(const SourceRequest& request, const HardwareSupport& hardware) {
  for (const SourceKind* source : all_sources()) {
    if (has_subjects(*source, request)) return {source, ""};
  }
  const Latency threshold = request.min_latency.value_or(Latency{});
  const auto without_hardware = [&threshold](const std::string& reason) {
    if (threshold.unit != LatencyUnit::ns) return SourceChoice{&timer_source, reason};
    return SourceChoice{&faults_source, reason + ", so only page faults have a latency"};
  };
  if (hardware.sampler == Driver::generic)
    return without_hardware("this host has no PEBS, IBS or SPE");
  if (threshold.unit == LatencyUnit::ns && threshold.value >= fault_threshold_ns) {
    return {&faults_source, "only page faults take 10 us or more"};
  }
  if (hardware.sampler == Driver::ibs_op && !request.can_sample_kernel &&
      !pmus_with(Driver::ibs_op, hardware)[0]->formats.contains("swfilt")) {
    return without_hardware("on this kernel IBS needs CAP_PERFMON");
  }
  return {source_with(hardware.sampler), "this host samples memory accesses in hardware"};
}

void check_source(const SourceKind& chosen, const SourceRequest& request,
                  const HardwareSupport& hardware) {
  if (chosen.subjects != nullptr && !has_subjects(chosen, request)) {
    throw usage_error(fmt::format("--source {} needs {}", chosen.name, chosen.flag),
                      fmt::format("add {}", chosen.flag));
  }
  for (const SourceKind* other : all_sources()) {
    if (other == &chosen || !has_subjects(*other, request)) continue;
    throw usage_error(fmt::format("{} does not go with the source '{}'", other->flag, chosen.name),
                      "a run has one source: keep one of --source, -e and --watch");
  }
  if (chosen.hardware != Driver::generic && pmus_with(chosen.hardware, hardware).empty())
    throw hardware_unavailable(chosen.hardware, hardware);
}

Error lacks_latency(const SourceKind& source, const SourceRequest& request,
                    const std::vector<EventSpec>& events, const HardwareSupport& hardware) {
  const SourceKind* sampler = source_with(hardware.sampler);
  if (source.measure == Measure::time) {
    return usage_error(
        fmt::format(
            "--min-latency needs latencies, and the {} source has none: its samples measure time",
            source.name),
        fmt::format(
            "drop it, use --source faults with a time such as 10us, or count cycles with {}",
            sampler == nullptr ? "PEBS, IBS or SPE on a host that has one"
                               : fmt::format("--source {}", sampler->name)));
  }
  std::string_view subject =
      has_subjects(source, request) ? (request.*source.subjects)[0] : source.name;
  if (!events.empty()) subject = events[0].name;
  return usage_error(
      fmt::format("--min-latency needs latencies, and {} has none", subject),
      sampler == nullptr
          ? "use --source faults with a time, such as 10us, or drop --min-latency"
          : fmt::format("use --source {}{}, or drop --min-latency", sampler->name,
                        hardware.sampler == Driver::pebs ? " or -e mem-loads:pp" : ""));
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
  for (const TracePmu& pmu : trace_pmus) {
    entries.push_back({"trace", std::string(pmu.name), fmt::format("{}: {}", pmu.title, pmu.use),
                       has_other_pmu(hardware, pmu.name)});
  }
  std::ranges::move(list_events(hardware), std::back_inserter(entries));
  return matching(std::move(entries), word);
}

const SourceKind& source_of(const RunInfo& info) {
  const std::string_view name = info.replay_of.empty() ? info.source : info.replay_of;
  const SourceKind* source = find_source(name, &SourceKind::name);
  return source != nullptr ? *source : event_source;
}

u32 ip_traits_of_source(const RunInfo& info) {
  const SourceKind& source = source_of(info);
  return source.ip_traits != nullptr ? source.ip_traits(info.host.arch) : 0;
}

std::string_view name_of(Path path) {
  if (path == Path::automatic) return "auto";
  return path == Path::bpf ? "bpf" : "mmap";
}

SourceChoice choose_source(const SourceRequest& request, const HardwareSupport& hardware) {
  if (request.period && request.frequency) {
    throw usage_error("-c and -F both set how often to sample", "keep one of them");
  }
  SourceChoice choice = request.source == nullptr ? choose_automatically(request, hardware)
                                                  : SourceChoice{request.source, ""};
  const SourceKind& source = *choice.source;
  check_source(source, request, hardware);

  const std::vector<EventSpec> events = parse_events(request.events, hardware);
  choice.latency_unit = std::ranges::any_of(events, &EventSpec::has_latency) ? LatencyUnit::cycles
                                                                             : source.latency_unit;
  if (request.min_latency && choice.latency_unit == LatencyUnit::none)
    throw lacks_latency(source, request, events, hardware);

  // SPE's records are already in mapped memory, so BPF would save no copy.
  const bool is_spe = source.hardware == Driver::spe ||
                      std::ranges::count(events, Driver::spe, &EventSpec::driver) != 0;
  const bool is_ibs_only =
      source.hardware == Driver::ibs_op || (!events.empty() && std::ranges::all_of(events, is_ibs));
  const bool bpf_lacks_addresses = request.extra.physical_address &&
                                   !request.bpf_sees_physical_addresses && !is_ibs_only && !is_spe;
  if (bpf_lacks_addresses && request.path == Path::bpf) {
    throw failure(Reason::unavailable,
                  "this kernel finds a sample's physical address only after BPF has run",
                  "use --path mmap, or leave the choice to addrtop");
  }
  const bool needs_mmap = !request.can_use_bpf || !request.counters.empty() ||
                          bpf_lacks_addresses || traces_lead_up(request, hardware);
  const Path better = is_spe || needs_mmap ? Path::mmap : Path::bpf;
  choice.path = request.path == Path::automatic ? better : request.path;
  return choice;
}

}  // namespace addrtop
