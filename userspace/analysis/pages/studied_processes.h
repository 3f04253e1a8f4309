#pragma once

#include <unordered_map>

#include "analysis/tally.h"
#include "model/process_table.h"
#include "model/run.h"

namespace addrtop {

// One program that a process ran, and what the run saw of it.
struct StudiedProcess {
  // What the process had used when it was asked, beside what its samples had come to by then.
  struct Reading {
    ProcessUsage usage{};
    double fault_ns = 0;
  };

  u32 pid = 0;
  std::string_view input{};
  std::string_view name{};
  Tally tally{};
  double fault_ns = 0;             // the latency of its sampled faults that could be avoided
  std::optional<Reading> first{};  // all zero for a process that began within the run
  std::optional<Reading> last{};
  std::optional<u64> peak_resident{};

  // What it used between the two readings; nothing if no CPU time lies between them.
  [[nodiscard]] std::optional<Reading> used() const;
};

// Numbers the processes of a report's files 0, 1, 2 and so on. An exec begins a new one.
class StudiedProcesses {
 public:
  // `table` must be kept at the time of each sample.
  explicit StudiedProcesses(const ProcessTable& table) : table_(table) {}

  void begin(u32 run, std::string_view input);
  // Adds the sample to its process, and returns that one's number.
  u32 add(const Sample& sample);
  void follow(const ProcessEvent& event);

  [[nodiscard]] StudiedProcess& operator[](std::size_t number) { return all_[number]; }
  [[nodiscard]] const std::vector<StudiedProcess>& all() const { return all_; }

 private:
  struct Life {
    std::optional<u32> number{};  // none before its first sample
    bool began_in_run = false;
  };

  [[nodiscard]] u64 key_of(u32 pid) const { return u64{run_} << 32 | pid; }

  const ProcessTable& table_;
  u32 run_ = 0;
  std::string_view input_;
  std::unordered_map<u64, Life> lives_;
  std::optional<u32> latest_;  // the number for the sample before
  std::vector<StudiedProcess> all_;
};

}  // namespace addrtop
