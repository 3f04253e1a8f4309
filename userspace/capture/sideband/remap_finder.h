#pragma once

#include <unordered_map>

#include "model/process_table.h"

namespace addrtop {

// The kernel announces no mremap(), which is how realloc() moves and grows large blocks. So this
// compares the maps of sampled processes with what the events have told.
class RemapFinder {
 public:
  // Notes that the process has samples.
  void notice(u32 pid) { watched_.try_emplace(pid).first->second.has_samples = true; }

  // Takes in `events`, and adds one at `time` for each piece of anonymous memory that they miss.
  void complete(std::vector<ProcessEvent>& events, u64 time);

 private:
  struct Watched {
    bool has_samples = false;
    u64 next_look = 0;
    u64 pause = 0;
  };

  void look_at(u32 pid, Watched& watched, std::vector<ProcessEvent>& events, u64 time);
  void add_missing_parts(const ProcessEvent& anonymous, std::vector<ProcessEvent>& events) const;

  NamePool names_;
  ProcessTable known_{names_};
  std::unordered_map<u32, Watched> watched_;
  u64 next_look_ = 0;
};

}  // namespace addrtop
