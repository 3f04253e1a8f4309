#include <fmt/format.h>

#include <algorithm>

#include "events/event_syntax.h"
#include "events/source_plan.h"

namespace addrtop {
namespace {

// No access to memory takes this long unless it faults.
constexpr u64 fault_threshold_ns = 10'000;

bool is_hardware_source(std::string_view source) {
  return source == "pebs" || source == "ibs" || source == "spe";
}

SourceChoice choose_automatically(const SourceRequest& request, const HardwareSupport& hardware) {
  if (!request.events.empty()) return {"event", ""};
  if (!request.watches.empty()) return {"watch", ""};
  const Latency threshold = request.min_latency.value_or(Latency{});
  const auto without_hardware = [&threshold](const std::string& reason) {
    if (threshold.unit != LatencyUnit::ns) return SourceChoice{"timer", reason};
    return SourceChoice{"faults", reason + ", so only page faults have a latency"};
  };
  if (hardware.source.empty()) return without_hardware("this host has no PEBS, IBS or SPE");
  if (threshold.unit == LatencyUnit::ns && threshold.value >= fault_threshold_ns) {
    return {"faults", "only page faults take 10 us or more"};
  }
  if (hardware.source == "ibs" && !request.can_sample_kernel &&
      !pmus_of_source(hardware, "ibs")[0]->formats.contains("swfilt")) {
    return without_hardware("on this kernel IBS needs CAP_PERFMON");
  }
  return {hardware.source, "this host samples memory accesses in hardware"};
}

void check_source(const std::string& chosen, const SourceRequest& request,
                  const HardwareSupport& hardware) {
  if (!is_hardware_source(chosen) && chosen != "timer" && chosen != "faults" && chosen != "event" &&
      chosen != "watch") {
    throw usage_error(fmt::format("unknown source '{}'", chosen),
                      "choose from: auto timer faults watch event pebs ibs spe");
  }
  for (const auto& [source, flag, given] : {std::tuple{"event", "-e", !request.events.empty()},
                                            {"watch", "--watch", !request.watches.empty()}}) {
    if (chosen == source && !given) {
      throw usage_error(fmt::format("--source {} needs {}", source, flag),
                        fmt::format("add {}", flag));
    }
    if (chosen != source && given) {
      throw usage_error(fmt::format("{} does not go with the source '{}'", flag, chosen),
                        "a run has one source: keep one of --source, -e and --watch");
    }
  }
  if (is_hardware_source(chosen) && pmus_of_source(hardware, chosen).empty()) {
    throw hardware_unavailable(chosen, hardware);
  }
}

}  // namespace

std::string_view name_of(Path path) {
  if (path == Path::automatic) return "auto";
  return path == Path::bpf ? "bpf" : "mmap";
}

SourceChoice choose_source(const SourceRequest& request, const HardwareSupport& hardware) {
  if (request.period && request.frequency) {
    throw usage_error("-c and -F both set how often to sample", "keep one of them");
  }
  SourceChoice choice = request.source == "auto" ? choose_automatically(request, hardware)
                                                 : SourceChoice{request.source, ""};
  check_source(choice.source, request, hardware);

  const std::vector<EventSpec> events = parse_events(request.events, hardware);
  if (choice.source == "faults") choice.latency_unit = LatencyUnit::ns;
  if (is_hardware_source(choice.source) || std::ranges::any_of(events, &EventSpec::has_latency)) {
    choice.latency_unit = LatencyUnit::cycles;
  }
  if (request.min_latency && choice.source == "timer") {
    throw usage_error(
        "--min-latency needs latencies, and the timer source has none: its samples measure time",
        fmt::format(
            "drop it, use --source faults with a time such as 10us, or count cycles with {}",
            hardware.source.empty() ? "PEBS, IBS or SPE on a host that has one"
                                    : "--source " + hardware.source));
  }
  if (request.min_latency && choice.latency_unit == LatencyUnit::none) {
    throw usage_error(fmt::format("--min-latency needs latencies, and {} has none",
                                  events.empty() ? request.watches[0] : events[0].name),
                      hardware.source.empty()
                          ? "use --source faults with a time, such as 10us, or drop --min-latency"
                          : fmt::format("use --source {}{}, or drop --min-latency", hardware.source,
                                        hardware.source == "pebs" ? " or -e mem-loads:pp" : ""));
  }

  // SPE's records are already in mapped memory, so BPF would save no copy.
  const bool is_spe =
      choice.source == "spe" || std::ranges::count(events, Driver::spe, &EventSpec::driver) != 0;
  const bool needs_mmap = !request.can_use_bpf || !request.counters.empty();
  const Path better = is_spe || needs_mmap ? Path::mmap : Path::bpf;
  choice.path = request.path == Path::automatic ? better : request.path;
  return choice;
}

}  // namespace addrtop
