#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "capture/marks/layout.h"
#include "model/sink.h"
#include "rings/shared_memory.h"

namespace addrtop::marks {

// A log that a process has open.
struct FoundLog {
  u64 inode;
  rings::UniqueFd file;
};

std::vector<FoundLog> find_logs(u32 pid);

// Turns one process's marks into events. It trusts nothing that it reads, and never waits.
class LogReader {
 public:
  // Gives no reader unless `file` is a log that cannot shrink. From now on the program keeps its
  // history.
  static std::optional<LogReader> open(const rings::UniqueFd& file, u32 pid, u64 run_start);

  [[nodiscard]] u32 pid() const { return pid_; }
  // The log's creation on the clock of now(), as `run_start` is.
  [[nodiscard]] u64 birth() const { return birth_; }
  // Whether the log is a copy of the parent's mapping, in a child whose fork the library did not
  // see.
  [[nodiscard]] bool is_of_another_process() const;

  // Passes on what is new, with `clock_offset` added to its times. Returns how many were lost.
  u64 read(u64 clock_offset, Sink& sink);

 private:
  LogReader(rings::SharedMemory memory, u32 pid, u64 run_start);

  [[nodiscard]] Log& log() const { return *memory_.at<Log>(); }
  void renew_lease();
  void take_state(u64 latest);
  void start_over();
  void take(const Mark& mark);
  std::optional<u32> outer_tid(u32 tid);
  void emit(ProcessEvent event, u64 time);

  rings::SharedMemory memory_;
  u32 pid_;
  u64 inner_pid_;
  u64 time_shift_;  // of the program's clock against the kernel's
  u64 birth_;
  u64 lapses_ = 0;
  u64 next_ = 0;
  std::vector<u64> unfinished_;  // numbers of marks that were being written
  u64 last_time_ = 0;
  std::set<u32> in_regions_;
  std::set<u64> ranges_;
  std::unordered_map<u32, u32> tids_;  // ours, by the program's
  u32 lookups_left_ = 0;
  std::vector<ProcessEvent> events_;
  u64 lost_ = 0;
};

}  // namespace addrtop::marks
