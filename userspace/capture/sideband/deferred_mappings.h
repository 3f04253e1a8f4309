#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "capture/sideband/known_mappings.h"

namespace addrtop {

// Keeps back the mapped data files of processes that map hundreds a second, until a sample lies in
// one. Most are gone before that, and then none of the tables that follow mappings hears of them.
// An event that is kept back stays true for its own time, so it is passed on with that.
class DeferredMappings {
 public:
  // Whether something acts on a mapping's path, even if no sample lies in it.
  using PathTest = bool (*)(std::string_view path);

  DeferredMappings(const KnownMappings& known, PathTest is_needed_at_once)
      : known_(known), is_needed_at_once_(is_needed_at_once) {}

  // Takes the next event, and returns true if that is not to be passed on now. Otherwise it may
  // have added mappings to `due`, which must be passed on before it.
  bool take(ProcessEvent& event, std::vector<ProcessEvent>& due);
  // These add to `due` a process's mappings, or those that a change is about.
  void release_process(u32 pid, std::vector<ProcessEvent>& due);
  void release_for(const MappingChange& change, std::vector<ProcessEvent>& due);

  // Notes the address of a sample.
  void notice(u32 pid, u64 address, u64 time) { uses_.push_back({pid, address, time}); }
  // Adds to `due` the mappings that samples need, and those of processes that are calm by `time`.
  // Of a needed one that is gone again, it adds the beginning and the end to `past`.
  void release_needed(u64 time, std::vector<ProcessEvent>& due, std::vector<ProcessEvent>& past);
  // The same, as if every mapping were needed.
  void release_all(std::vector<ProcessEvent>& due, std::vector<ProcessEvent>& past);
  // Forgets what only samples up to `time` could need.
  void forget_until(u64 time);

  [[nodiscard]] bool has_any() const { return live_count_ != 0 || !gone_.empty(); }

 private:
  using Mappings = std::map<u64, ProcessEvent>;  // by start; no two overlap
  struct Process {
    Mappings mappings;
    u64 last_time = 0;
    u64 second_start = 0;
    u32 made_in_second = 0;
    u64 busy_until = 0;
  };
  struct Gone {
    ProcessEvent mapping;
    u64 end_time;
  };
  struct Use {
    u32 pid;
    u64 address;
    u64 time;
  };

  bool take_mapping(ProcessEvent& mapping, std::vector<ProcessEvent>& due);
  bool take_removal(const ProcessEvent& removal, std::vector<ProcessEvent>& due);
  [[nodiscard]] bool can_wait(const ProcessEvent& mapping) const;
  void release(Mappings& mappings, u64 start, u64 end, std::vector<ProcessEvent>& due);
  u64 bury(Mappings& mappings, u64 start, u64 end, u64 time);
  void release_gone_if_used(std::vector<ProcessEvent>& past);

  const KnownMappings& known_;
  PathTest is_needed_at_once_;
  std::unordered_map<u32, Process> processes_;  // those that made a mapping lately
  std::size_t live_count_ = 0;
  std::vector<Gone> gone_;
  std::vector<Use> uses_;
};

}  // namespace addrtop
