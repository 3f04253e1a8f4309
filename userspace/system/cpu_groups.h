#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// So many CPUs that do nothing but fault fill about one consumer.
constexpr std::size_t cpus_per_consumer = 16;

// The NUMA node of a CPU. `root` stands in for / in tests.
std::optional<u32> node_of_cpu(u32 cpu, const std::string& root = "");

// Splits `cpus` into `count` groups of neighbours, or as many as there are CPUs. Without a count,
// a small host is one group, and on a larger one no group spans two NUMA nodes.
std::vector<std::vector<u32>> group_cpus(const std::vector<u32>& cpus,
                                         std::optional<std::size_t> count,
                                         const std::string& root = "");

}  // namespace addrtop
