#pragma once

#include "capture/allocs/probe_keeper.h"
#include "model/process_table.h"

namespace addrtop::allocs {

// Decides which processes have probes, from their events in time order, and tells what that costs.
class ProbedProcesses {
 public:
  ProbedProcesses(const ProbePrograms& programs, const ProcessTable& processes)
      : programs_(programs), processes_(processes), keeper_(programs) {}

  // Probes a process before the run. Returns whether it has an allocator among `files`.
  bool add(u32 pid, const std::vector<CodeFile>& files);
  // Measures what a probe costs, once the first processes are added.
  void calibrate() { hit_cost_ = keeper_.measure_hit_cost(); }

  [[nodiscard]] bool contains(u32 pid) const { return probed_.contains(pid); }
  // Takes an event after `processes` has applied it.
  void on_process_event(const ProcessEvent& event);
  // Probes the new processes that have lived long enough by `time`.
  void add_newcomers(u64 time);
  // Removes all probes for the rest of the run.
  void detach_all();

  // What the probes have taken and the processes have used since the last answer, in ns of CPU
  // time.
  struct Cost {
    u64 of_probes;
    u64 in_all;
  };
  // Nothing until the processes have used enough to tell.
  std::optional<Cost> take_cost();
  [[nodiscard]] u64 hit_cost() const { return hit_cost_; }
  std::vector<std::string> warnings();

 private:
  struct Process {
    u32 anchor;
    u64 cpu_time;
  };

  // The thread on which to anchor a process's probes; nothing if it is gone or one too many.
  std::optional<u32> admit(u32 pid);

  const ProbePrograms& programs_;
  const ProcessTable& processes_;
  ProbeKeeper keeper_;
  std::map<u32, Process> probed_;
  std::map<u32, u64> newcomers_;  // with their times
  bool is_detached_ = false;
  u64 left_out_ = 0;
  u64 hit_cost_ = 0;
  u64 hits_before_ = 0;
  u64 cpu_time_used_ = 0;
};

}  // namespace addrtop::allocs
