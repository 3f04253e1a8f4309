#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// The folder that -G means. It takes a folder, or a path as /proc/PID/cgroup shows it.
std::string find_cgroup_folder(const std::string& name);

// The processes in a cgroup and in its descendants.
std::vector<u32> processes_in_cgroup(const std::string& folder);

// The path of every v2 cgroup, by the id that samples carry.
std::unordered_map<u32, std::string> list_cgroups();

// The CPU time in ns of a cgroup and those below it. Nothing unless `folder` is of cgroup v2.
std::optional<u64> cpu_time_of_cgroup(const std::string& folder);

}  // namespace addrtop
