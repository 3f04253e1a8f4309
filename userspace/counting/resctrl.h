#pragma once

#include <array>

#include "counting/scope.h"

// Cache occupancy and memory bandwidth, which Intel RDT, AMD PQoS and Arm MPAM report through a
// file system instead of a PMU.
namespace addrtop::counting {

constexpr const char* resctrl_mount = "/sys/fs/resctrl";

struct ResctrlEvent {
  const char* name;  // also that of its files
  const char* description;
  bool is_level;  // as opposed to a running total
};

constexpr std::array<ResctrlEvent, 3> resctrl_events{{
    {"llc_occupancy", "bytes of the last-level cache in use", true},
    {"mbm_total_bytes", "bytes moved between the last-level cache and all memory", false},
    {"mbm_local_bytes", "bytes moved between the last-level cache and local memory", false},
}};

// The resctrl event of this name; null if there is none.
const ResctrlEvent* find_resctrl_event(std::string_view name);

// Throws unless the group in `folder` reports the event.
void require_resctrl_event(const ResctrlEvent& event, const std::string& folder);

// Some groups of resctrl, read as one.
class ResctrlMonitor {
 public:
  // Monitors a group that exists, which is only read.
  explicit ResctrlMonitor(const std::string& folder) : folders_{folder} {}
  // Monitors a scope. For the whole system it only reads all control groups. Tasks are moved to
  // monitoring groups of our own, which leave their cache allocation as it is.
  ResctrlMonitor(const Scope& scope, const std::string& mount);
  ResctrlMonitor(const ResctrlMonitor&) = delete;
  ResctrlMonitor& operator=(const ResctrlMonitor&) = delete;
  ~ResctrlMonitor() { remove_own_groups(); }

  // A level as it is now, or a total's growth since the last call. Nothing if the hardware has no
  // value for one of the caches, and on a total's first call.
  std::optional<u64> take(const ResctrlEvent& event);

  [[nodiscard]] bool may_miss_threads() const { return may_miss_threads_; }
  // Removes the groups that we made, and returns the folders that could not be removed.
  std::vector<std::string> remove_own_groups();

 private:
  void move_threads(const std::vector<u32>& tids, const std::string& mount);

  std::vector<std::string> folders_;
  bool owns_folders_ = false;
  bool may_miss_threads_ = false;
  std::map<std::string, std::optional<u64>> previous_;  // by file
};

}  // namespace addrtop::counting
