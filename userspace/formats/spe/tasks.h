#pragma once

#include <deque>
#include <unordered_map>

#include "bpf/spe.h"
#include "formats/perf/records.h"
#include "model/process_table.h"

namespace addrtop::spe {

// Who had each CPU and what each thread was, at any time in the recent past. SPE data needs the
// past because it arrives long after it was taken. The oldest facts give way to new ones.
class Tasks {
 public:
  explicit Tasks(std::size_t most_turns_of_cpu = 128 * 1024) : most_turns_(most_turns_of_cpu) {}

  // Takes process events in any order, but before the data that they concern is decoded.
  void apply(const ProcessEvent& event);
  // Takes SWITCH, SWITCH_CPU_WIDE, ITRACE_START and LOST records, and ignores others. They need
  // sample_id_all with the tid, the time and the CPU. Throws Malformed.
  void absorb(const perf_event_attr& attr, const perf::Record& record);
  void add_turn(u32 cpu, u64 time, at_spe_task task);
  // No data from before `time` is still to come from this CPU.
  void forget_turns(u32 cpu, u64 time);

  // The turn that covers `time`, and all later ones. Never empty.
  [[nodiscard]] std::span<const at_spe_turn> turns_from(u32 cpu, u64 time) const;
  // Whether switches were lost, or have given way to later ones.
  [[nodiscard]] bool lacks_turns() const { return lacks_turns_; }
  [[nodiscard]] at_spe_thread thread_at(u32 tid, u64 time);
  // A number that changes whenever an answer of thread_at() may have. Never 0.
  [[nodiscard]] u64 threads_version() const { return threads_version_; }

 private:
  struct State {
    u64 since;
    u32 pid;
    Comm comm;
    u64 exec_count;
  };

  void apply_waiting_events();
  void remember_state(const ProcessEvent& event);
  void remember_exit(const ProcessEvent& event);

  std::size_t most_turns_;
  bool lacks_turns_ = false;
  std::unordered_map<u32, std::vector<at_spe_turn>> turns_;  // each starts at time 0
  std::unordered_map<u32, std::vector<State>> threads_;
  std::deque<std::pair<u64, u32>> exits_;  // time and tid
  std::vector<ProcessEvent> waiting_;
  NamePool names_;
  ProcessTable present_{names_};
  u64 threads_version_ = 1;
};

}  // namespace addrtop::spe
