#pragma once

#include "agent/roster.h"
#include "binary/mapped_file.h"

namespace addrtop::agent {

// A process through whose root to look for the files of `pid`: itself, or an ancestor if it is
// gone.
inline u32 living_relative_of(u32 pid, const Roster& roster) {
  u32 relative = pid;
  for (int generation = 0; relative != 0 && generation < generations_to_ask; ++generation) {
    if (open_root(relative)) return relative;
    relative = roster.parent_of(relative);
  }
  return pid;
}

}  // namespace addrtop::agent
