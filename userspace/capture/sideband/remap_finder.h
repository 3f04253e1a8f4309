#pragma once

#include <unordered_map>
#include <vector>

#include "model/process_table.h"

namespace addrtop {

// The kernel announces no mremap(), which is how realloc() moves and grows large blocks, and no
// munmap(). So this compares the maps of processes with what the events have told.
class RemapFinder {
 public:
  // Notes that the process has samples.
  void notice(u32 pid) { watched_.try_emplace(pid).first->second.has_samples = true; }
  // Takes in an event. Call it for each that is passed on, except those that find() adds.
  void follow(const ProcessEvent& event);

  // Adds an event at `time` for each piece of anonymous memory that the events have missed. Where
  // mappings have piled up, it also adds events for those that are gone.
  void find(u64 time, std::vector<ProcessEvent>& events);

 private:
  struct Watched {
    bool has_samples = false;
    u64 next_look = 0;
    u64 pause = 0;
  };

  void find_moved(u64 time, std::vector<ProcessEvent>& events);
  void look_at(u32 pid, Watched& watched, std::vector<ProcessEvent>& events, u64 time);
  void add_missing_parts(const ProcessEvent& anonymous, std::vector<ProcessEvent>& events) const;
  void weigh_pile(const ProcessEvent& mapping);
  void find_unmapped(u32 pid, u64 time, std::vector<ProcessEvent>& events);

  NamePool names_;
  ProcessTable known_{names_};
  std::unordered_map<u32, Watched> watched_;
  u64 next_look_ = 0;
  // How many mappings a process had when its maps were last read; only for those that had many.
  std::unordered_map<u32, std::size_t> true_sizes_;
  std::vector<u32> piled_up_;
};

}  // namespace addrtop
