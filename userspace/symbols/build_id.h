#pragma once

#include <sys/stat.h>

#include <map>
#include <string>

#include "model/process_event.h"

namespace addrtop {

inline u64 nanoseconds_of(const timespec& time) {
  return static_cast<u64>(time.tv_sec) * ns_per_second + static_cast<u64>(time.tv_nsec);
}

// What stands in for the build id of a file without one. Any change to the file changes it.
std::string stamp_of(const struct stat& status);
// A stamp means nothing to other tools, so leave it out of what they get.
inline bool is_stamp(std::string_view id) { return id.starts_with("addrtop-stamp:"); }

// Reads the build ids of mapped files, each version of a file once.
class BuildIds {
 public:
  // Raw bytes; empty if the file is no longer the one that was mapped, which it is not if it has
  // changed since `wall_time`. It is looked for in the root of the process `through`.
  std::string of(const ProcessEvent& mapping, u32 through, u64 wall_time);

 private:
  std::map<std::pair<u64, std::string>, std::string> known_;  // by device and stamp
};

}  // namespace addrtop
