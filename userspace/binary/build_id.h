#pragma once

#include <sys/stat.h>

#include <map>
#include <string>

#include "model/clock.h"
#include "model/process_event.h"

namespace addrtop {

// A binary's id is its build id, in raw bytes. For a file without one it is this stamp, which any
// change to the file changes.
std::string stamp_of(const struct stat& status);
bool is_stamp(std::string_view id);

// The part of a stamp that stamp_in() gives.
u32 short_stamp_of(const struct stat& status);

// The id of a mapping's file; empty if it is unknown. A stamp means nothing to other tools, so it
// does not travel as the build id, but in the numbers of the parent, which a mapping does not have.
std::string id_of(const ProcessEvent& mapping);

// Reads the ids of mapped files, each version of a file once.
class BuildIds {
 public:
  // Looks for the file in the root of the process `through`, and returns whether it is there. The
  // mapping gets no id if the file has changed since `wall_time`.
  bool identify(ProcessEvent& mapping, u32 through, u64 wall_time);

 private:
  std::map<std::pair<u64, std::string>, std::string> known_;  // by device and stamp
};

}  // namespace addrtop
