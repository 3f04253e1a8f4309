#pragma once

#include <unordered_map>

#include "symbols/perf_map.h"

namespace addrtop {

// Follows the perf maps of the processes that generate code, while they run: by the time of a
// report a map may be gone, or be another process's.
class JitSymbols {
 public:
  // Learns which processes generate code, from their events in time order.
  void follow(const ProcessEvent& event);

  [[nodiscard]] bool has_processes() const { return !jits_.empty(); }
  // Adds an event for each new line. `time` is the present on the samples' clock, and `wall_time`
  // the same in ns since 1970.
  void take(u64 time, u64 wall_time, std::vector<ProcessEvent>& events);

 private:
  struct Life {
    std::optional<u64> birth;
    u64 program_start = 0;
  };
  struct Jit {
    PerfMapReader reader;
    std::optional<u64> birth;
    std::optional<PerfMapPlace> place{};
    rings::UniqueFd file{};  // stays readable if the process deletes it at its exit
    bool main_thread_is_gone = false;
  };

  void add(u32 pid);

  std::unordered_map<u32, Life> lives_;
  std::unordered_map<u32, Jit> jits_;
};

}  // namespace addrtop
