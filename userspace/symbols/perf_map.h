#pragma once

#include <map>

#include <vector>

#include "model/process_event.h"
#include "rings/unique_fd.h"
#include "symbols/symbol_map.h"

namespace addrtop {

// Whether the event may be that of memory in which a JIT keeps its code.
bool maps_generated_code(const ProcessEvent& event);

// Where a process writes its perf map, and what tells that file from a planted or a stale one.
class PerfMapPlace {
 public:
  // The place in the process's own namespaces. Nothing if the process is gone.
  static std::optional<PerfMapPlace> of_living(u32 pid);
  // The place for a process that is gone, which is assumed to have had our namespaces and our user.
  // Times are in ns since 1970.
  static PerfMapPlace of_gone(u32 pid, u64 earliest_start);

  [[nodiscard]] u64 process_start() const { return process_start_; }
  // Nothing if there is no such file that was created by `latest_birth`.
  [[nodiscard]] rings::UniqueFd open(u64 latest_birth = end_of_time) const;

 private:
  rings::UniqueFd root_;
  u32 pid_ = 0;
  u32 own_pid_ = 0;  // as the process knows itself
  u32 owner_ = 0;
  u64 process_start_ = 0;
};

// Turns the lines that a JIT adds to its map into events. A line has no time, so a symbol holds
// from the program's start, unless it takes the place of another: then the memory has no name for
// the time in which it could have been either's.
class PerfMapReader {
 public:
  // `since` is when the program started, on the samples' clock.
  PerfMapReader(u32 pid, u64 since) : pid_(pid), since_(since), last_reading_(since) {}

  // Starts over after an exec, whose new program started at `since`.
  void restart(u64 since);
  // Until the writer is done, a line without its end may still grow.
  void read(const rings::UniqueFd& file, u64 time, bool writer_is_done,
            std::vector<ProcessEvent>& events);

 private:
  [[nodiscard]] bool continues(const rings::UniqueFd& file) const;
  void add_line(std::string_view line, u64 time, std::vector<ProcessEvent>& events);
  void unname_fresh_lines(const ProcessEvent& rival, std::vector<ProcessEvent>& events);
  bool claim(u64 start, u64 end);

  u32 pid_;
  u64 since_;
  u64 last_reading_;
  u64 position_ = 0;
  std::string before_position_;  // tells a file that was written anew
  SymbolMap current_;
  std::map<u64, u64> ever_used_;
  std::map<u64, u64> first_used_now_;  // by the lines of this reading; each start has its end
};

}  // namespace addrtop
