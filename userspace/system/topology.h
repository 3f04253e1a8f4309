#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/integers.h"

// The host's CPUs, caches and NUMA nodes. `root` holds sys/. A size of 0 is unknown.
namespace addrtop {

struct CpuPlace {
  u32 number;
  std::optional<u32> core;  // the lowest number among the CPUs of its core
  std::optional<u32> package;
  std::optional<u32> node;
};

struct CacheFacts {
  u32 level;
  bool holds_data;
  bool holds_instructions;
  u64 bytes;
  u32 line_bytes;
  u32 ways;
  u32 sharing_cpus;
};

struct NodeFacts {
  u32 number;
  std::vector<u32> cpus;
  u64 bytes;
  u64 free_bytes;
  std::vector<u32> distances;  // to each node, in the order of list_nodes()
};

// The CPUs that are online, by number.
std::vector<CpuPlace> list_cpus(const std::string& root = "/");
std::vector<NodeFacts> list_nodes(const std::string& root = "/");
// A CPU's caches, the nearest first.
std::vector<CacheFacts> list_caches(u32 cpu, const std::string& root = "/");

// So many CPUs that do nothing but fault fill about one consumer.
constexpr std::size_t cpus_per_consumer = 16;

// The NUMA node of a CPU.
std::optional<u32> node_of_cpu(u32 cpu, const std::string& root = "");

// Splits `cpus` into `count` groups of neighbours, or as many as there are CPUs. Without a count,
// a small host is one group, and on a larger one no group spans two NUMA nodes.
std::vector<std::vector<u32>> group_cpus(const std::vector<u32>& cpus,
                                         std::optional<std::size_t> count,
                                         const std::string& root = "");

}  // namespace addrtop
