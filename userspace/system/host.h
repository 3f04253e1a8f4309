#pragma once

#include <string>

#include "model/run.h"

namespace addrtop {

HostFacts describe_host();
// The physical memory of each NUMA node; empty on a kernel that does not tell.
std::vector<NodeRange> describe_nodes(const std::string& root = "/");

// The start of /proc/cpuinfo, which covers the first CPU.
std::string cpu_description(const std::string& root = "/");

}  // namespace addrtop
