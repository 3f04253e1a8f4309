#include "agent/cpu_speeds.h"

#include <fmt/format.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>
#include <memory>

#include "model/units.h"
#include "rings/unique_fd.h"
#include "system/system_files.h"

namespace addrtop::agent {
namespace {

struct SpeedCounters {
  std::vector<rings::UniqueFd> events;  // the first leads the group
  SpeedCounts last;
};

// No events if the CPU, the hypervisor or our privileges do not allow all of them.
SpeedCounters open_speed_counters(const std::string& pmu, u32 cpu) {
  SpeedCounters counters;
  const auto type = parse_integer(read_setting(pmu + "type"));
  for (const char* name : {"events/tsc", "events/aperf", "events/mperf"}) {
    const std::string term = read_setting(pmu + name);  // "event=0x01"
    const auto config = parse_integer(term.substr(term.find('=') + 1));
    if (!type || !config) return {};
    perf_event_attr attr{};
    attr.size = sizeof attr;
    attr.type = static_cast<u32>(*type);
    attr.config = *config;
    attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_RUNNING;
    const int leader = counters.events.empty() ? -1 : counters.events[0].get();
    if (!counters.events.emplace_back(static_cast<int>(
            ::syscall(SYS_perf_event_open, &attr, -1, cpu, leader, PERF_FLAG_FD_CLOEXEC))))
      return {};
  }
  return counters;
}

std::optional<double> khz_by_cpufreq(const std::string& root, u32 cpu) {
  for (const char* name : {"cpuinfo_avg_freq", "scaling_cur_freq"}) {
    const auto khz = parse_integer(
        read_setting(fmt::format("{}/sys/devices/system/cpu/cpu{}/cpufreq/{}", root, cpu, name)));
    if (khz) return static_cast<double>(*khz);
  }
  return {};
}

}  // namespace

std::optional<double> khz_between(const SpeedCounts& before, const SpeedCounts& after) {
  constexpr u64 least_cycles = 100'000;
  if (after.mperf < before.mperf + least_cycles || after.time <= before.time) return {};
  const auto gain = [&](u64 SpeedCounts::*count) {
    return static_cast<double>(after.*count - before.*count);
  };
  const double tsc_khz = gain(&SpeedCounts::tsc) / gain(&SpeedCounts::time) * 1e6;
  return tsc_khz * gain(&SpeedCounts::aperf) / gain(&SpeedCounts::mperf);
}

SpeedGauge open_speed_gauge(const std::string& root) {
  const auto by_cpu = std::make_shared<std::map<u32, SpeedCounters>>();
  for (const u32 cpu : online_cpus())
    (*by_cpu)[cpu] = open_speed_counters(root + "/sys/bus/event_source/devices/msr/", cpu);
  return [by_cpu, root](u32 cpu) {
    SpeedCounters& counters = (*by_cpu)[cpu];
    SpeedCounts counts;
    // The counters of a CPU that has been offline stand still for good.
    if (counters.events.empty() ||
        ::read(counters.events[0].get(), &counts, sizeof counts) != sizeof counts ||
        counts.time == counters.last.time)
      return khz_by_cpufreq(root, cpu);
    return khz_between(std::exchange(counters.last, counts), counts);
  };
}

double CpuSpeeds::nominal_latency(const Sample& sample) {
  const auto latency = static_cast<double>(sample.latency);
  if (!gauge_ || nominal_khz_ == 0 || !has(sample, AT_HAS_CPU)) return latency;
  if (sample.cpu >= cpus_.size()) cpus_.resize(sample.cpu + std::size_t{1});
  Cpu& cpu = cpus_[sample.cpu];
  if (sample.time >= cpu.next_reading) {
    cpu.next_reading = sample.time + ns_per_second;
    // A hypervisor may offer counters that hold nonsense.
    constexpr double widest_ratio = 20;
    const double khz = gauge_(sample.cpu).value_or(0);
    if (khz > nominal_khz_ / widest_ratio && khz < nominal_khz_ * widest_ratio)
      cpu.factor = nominal_khz_ / khz;
  }
  return latency * cpu.factor;
}

}  // namespace addrtop::agent
