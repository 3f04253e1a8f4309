#pragma once

#include <pthread.h>

#include <optional>
#include <vector>

#include "model/integers.h"

// What the scheduler knows of other tasks. Each function gives nothing for a task that is gone.
namespace addrtop {

struct ThreadUsage {
  u64 cpu_ns = 0;
  u64 switches = 0;  // how often it was given a CPU
};

std::optional<ThreadUsage> usage_of_thread(u32 tid);
// The CPU time of all threads that the process has ever had, in ns.
std::optional<u64> cpu_time_of_process(u32 pid);

// Confines the calling thread to those of `cpus` that it may use, if there are any.
void confine_to(const std::vector<u32>& cpus);
// Lets `thread` run wherever the calling thread may.
void lift_confinement(pthread_t thread);

// Collects the online CPUs on which threads are allowed to run.
class UsableCpus {
 public:
  UsableCpus();

  void add_thread(u32 tid);
  // Stops early once every CPU is usable, which for most processes their first thread tells.
  void add_process(u32 pid);
  [[nodiscard]] bool are_all() const { return others_.empty(); }
  [[nodiscard]] const std::vector<u32>& cpus() const { return usable_; }

 private:
  std::vector<u32> usable_;
  std::vector<u32> others_;
};

}  // namespace addrtop
