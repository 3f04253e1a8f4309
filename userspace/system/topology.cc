#include "system/topology.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "model/text.h"
#include "model/units.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

std::optional<u32> number_in(const std::string& path) {
  const auto number = parse_integer(read_setting(path));
  return number ? std::optional(static_cast<u32>(*number)) : std::nullopt;
}

std::vector<u32> list_in(const std::string& path) {
  return parse_cpu_list(read_setting(path)).value_or(std::vector<u32>{});
}

// From a line such as "Node 0 MemTotal: 4096 kB".
u64 bytes_in(std::string_view meminfo, u32 node, std::string_view key) {
  const std::string value = value_of_key(meminfo, fmt::format("Node {} {}", node, key));
  return parse_integer(value.substr(0, value.find(' '))).value_or(0) * 1024;
}

void split_evenly(const std::vector<u32>& cpus, std::size_t count,
                  std::vector<std::vector<u32>>& groups) {
  const auto edge = [&](std::size_t index) {
    return cpus.begin() + static_cast<std::ptrdiff_t>(index * cpus.size() / count);
  };
  for (std::size_t index = 0; index < count; ++index)
    groups.emplace_back(edge(index), edge(index + 1));
}

}  // namespace

std::vector<CpuPlace> list_cpus(const std::string& root) {
  const std::vector<NodeFacts> nodes = list_nodes(root);
  std::vector<CpuPlace> cpus;
  for (const u32 number : list_in(root + "/sys/devices/system/cpu/online")) {
    const std::string folder =
        fmt::format("{}/sys/devices/system/cpu/cpu{}/topology/", root, number);
    CpuPlace cpu{number, {}, number_in(folder + "physical_package_id"), {}};
    // Unlike core_id, this tells the cores of different dies and clusters apart.
    const std::vector<u32> siblings = list_in(folder + "thread_siblings_list");
    if (!siblings.empty()) cpu.core = siblings[0];
    for (const NodeFacts& node : nodes) {
      if (std::ranges::binary_search(node.cpus, number)) cpu.node = node.number;
    }
    cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<NodeFacts> list_nodes(const std::string& root) {
  std::vector<NodeFacts> nodes;
  for (const u32 number : list_in(root + "/sys/devices/system/node/online")) {
    const std::string folder = fmt::format("{}/sys/devices/system/node/node{}/", root, number);
    const std::string meminfo = read_setting(folder + "meminfo");
    NodeFacts node{number,
                   list_in(folder + "cpulist"),
                   bytes_in(meminfo, number, "MemTotal"),
                   bytes_in(meminfo, number, "MemFree"),
                   {}};
    const std::string distances = read_setting(folder + "distance");
    for (const std::string_view distance : split_list(distances)) {
      node.distances.push_back(static_cast<u32>(parse_integer(distance).value_or(0)));
    }
    nodes.push_back(std::move(node));
  }
  return nodes;
}

std::vector<CacheFacts> list_caches(u32 cpu, const std::string& root) {
  std::vector<CacheFacts> caches;
  for (u32 index = 0;; ++index) {
    const std::string folder =
        fmt::format("{}/sys/devices/system/cpu/cpu{}/cache/index{}/", root, cpu, index);
    const auto level = number_in(folder + "level");
    if (!level) return caches;
    const std::string type = read_setting(folder + "type");
    caches.push_back({*level, type != "Instruction", type != "Data",
                      parse_size(read_setting(folder + "size")).value_or(0),
                      number_in(folder + "coherency_line_size").value_or(0),
                      number_in(folder + "ways_of_associativity").value_or(0),
                      static_cast<u32>(list_in(folder + "shared_cpu_list").size())});
  }
}

std::optional<u32> node_of_cpu(u32 cpu, const std::string& root) {
  constexpr std::string_view prefix = "node";
  for (const std::string& name :
       list_folder(fmt::format("{}/sys/devices/system/cpu/cpu{}", root, cpu))) {
    if (!name.starts_with(prefix)) continue;
    if (const auto node = parse_integer(name.substr(prefix.size()))) return static_cast<u32>(*node);
  }
  return {};
}

std::vector<std::vector<u32>> group_cpus(const std::vector<u32>& cpus,
                                         std::optional<std::size_t> count,
                                         const std::string& root) {
  if (!count && cpus.size() <= cpus_per_consumer) return {cpus};
  std::map<u32, std::vector<u32>> nodes;
  for (const u32 cpu : cpus) nodes[node_of_cpu(cpu, root).value_or(0)].push_back(cpu);
  std::vector<std::vector<u32>> groups;
  std::vector<u32> by_node;
  for (const auto& [node, members] : nodes) {
    by_node.insert(by_node.end(), members.begin(), members.end());
    if (!count) split_evenly(members, (members.size() - 1) / cpus_per_consumer + 1, groups);
  }
  if (count) split_evenly(by_node, std::min(*count, cpus.size()), groups);
  return groups;
}

}  // namespace addrtop
