#include "system/cpu_groups.h"

#include <fmt/format.h>

#include <map>

#include "model/units.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

void split_evenly(const std::vector<u32>& cpus, std::size_t count,
                  std::vector<std::vector<u32>>& groups) {
  const auto edge = [&](std::size_t index) {
    return cpus.begin() + static_cast<std::ptrdiff_t>(index * cpus.size() / count);
  };
  for (std::size_t index = 0; index < count; ++index)
    groups.emplace_back(edge(index), edge(index + 1));
}

}  // namespace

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
