#pragma once

#include <map>
#include <vector>

#include "model/clock.h"

namespace addrtop {

// The CPUs that are online, or could come online without being plugged in first.
std::vector<u32> present_cpus();
// Whether other tasks want all CPUs at this moment.
bool are_cpus_crowded();

// How long these CPUs, or all if there are none, have been busy since the boot.
u64 busy_time_of(const std::vector<u32>& cpus);

// Notices CPUs that come online, even if they were gone only between two looks.
class CpuWatch {
 public:
  CpuWatch() { look(); }

  // The CPUs that came online since the last call. It looks twice a second.
  std::vector<u32> take_arrivals() { return looks_.is_due(now()) ? look() : std::vector<u32>{}; }
  // Forgets a CPU, which will then be among the next arrivals again.
  void forget(u32 cpu) { lives_.erase(cpu); }

 private:
  std::vector<u32> look();

  std::map<u32, u64> lives_;
  Cadence looks_{ns_per_second / 2};
};

}  // namespace addrtop
