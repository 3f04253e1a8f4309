#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/sample.h"

namespace addrtop::agent {

// Measures a CPU's clock speed in kHz; nothing if it cannot.
using SpeedGauge = std::function<std::optional<double>(u32 cpu)>;

// One CPU's counts on the msr PMU, laid out as a read of their group gives them.
struct SpeedCounts {
  u64 members = 0;
  u64 time = 0;  // ns
  u64 tsc = 0;
  u64 aperf = 0;  // real cycles, while the CPU is not idle
  u64 mperf = 0;  // cycles at the TSC's speed, over the same time
};

// The mean speed while the CPU was not idle; nothing if it hardly ran.
std::optional<double> khz_between(const SpeedCounts& before, const SpeedCounts& after);

// A gauge that reads APERF and MPERF, or else cpufreq. It needs privileges only to be opened.
SpeedGauge open_speed_gauge(const std::string& root = "/");

// Corrects latencies in cycles for the speed that their CPU really had. It is for one thread.
class CpuSpeeds {
 public:
  // Without a gauge or a nominal speed, latencies stay as they are.
  explicit CpuSpeeds(u64 nominal_khz = 0, SpeedGauge gauge = {})
      : nominal_khz_(static_cast<double>(nominal_khz)), gauge_(std::move(gauge)) {}

  // The cycles that the sample's latency lasts at the nominal speed. It asks the gauge at most once
  // a second for each CPU.
  double nominal_latency(const Sample& sample);

 private:
  struct Cpu {
    double factor = 1;
    u64 next_reading = 0;
  };

  double nominal_khz_;
  SpeedGauge gauge_;
  std::vector<Cpu> cpus_;
};

}  // namespace addrtop::agent
