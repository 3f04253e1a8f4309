#pragma once

#include <functional>
#include <unordered_map>

#include "model/clock.h"
#include "system/scheduling.h"

namespace addrtop {

// Estimates how often the target's threads get a CPU, since events on tasks cost something each
// time. An unprivileged event cannot count that, so the meter reads the counts of a few threads at
// a time.
class SwitchMeter {
 public:
  SwitchMeter(std::function<std::vector<u32>()> threads, std::function<u64()> target_time)
      : threads_(std::move(threads)), target_time_(std::move(target_time)) {}

  // Switches in each ns, lately.
  double rate();

 private:
  void look(u64 time);

  std::function<std::vector<u32>()> threads_;
  std::function<u64()> target_time_;
  std::unordered_map<u32, ThreadUsage> last_readings_;
  std::size_t next_thread_ = 0;
  double switches_ = 0;  // of the threads that were read; the past fades from it and from cpu_ns_
  double cpu_ns_ = 0;
  u64 looked_at_ = now();
  u64 pause_ = 5'000'000;
  u64 target_ns_ = 0;
  double rate_ = 0;
};

}  // namespace addrtop
