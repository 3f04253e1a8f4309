#include <addrtop/host.h>
#include <fmt/format.h>
#include <unistd.h>

#include <set>

#include "library/boundary.h"
#include "model/clock.h"
#include "system/host.h"
#include "system/pages.h"
#include "system/system_files.h"
#include "system/topology.h"

using namespace addrtop;
using namespace addrtop::library;

namespace {

int32_t id_or_unknown(std::optional<u32> id) { return id ? static_cast<int32_t>(*id) : -1; }

uint32_t count_distinct(const std::vector<CpuPlace>& cpus, std::optional<u32> CpuPlace::*id) {
  std::set<u32> ids;
  for (const CpuPlace& cpu : cpus) {
    if (cpu.*id) ids.insert(*(cpu.*id));
  }
  return static_cast<uint32_t>(ids.size());
}

std::size_t place_of_node(const std::vector<NodeFacts>& nodes, u32 number) {
  const auto node = std::ranges::find(nodes, number, &NodeFacts::number);
  if (node != nodes.end()) return static_cast<std::size_t>(node - nodes.begin());
  throw failure(Reason::not_found, fmt::format("there is no node {}", number),
                "take one from addrtop_list_nodes()");
}

}  // namespace

uint64_t addrtop_real_ns(void) { return now(CLOCK_MONOTONIC); }

uint64_t addrtop_thread_ns(void) { return now(CLOCK_THREAD_CPUTIME_ID); }

uint64_t addrtop_process_ns(void) { return now(CLOCK_PROCESS_CPUTIME_ID); }

addrtop_status addrtop_describe_host(addrtop_host* host) {
  return guarded([&] {
    const SizedArray out(host, "the host");
    const HostFacts facts = describe_host();
    const std::vector<CpuPlace> cpus = list_cpus();
    addrtop_host described{};
    described.cpus = static_cast<uint32_t>(cpus.size());
    described.cores = count_distinct(cpus, &CpuPlace::core);
    described.packages = count_distinct(cpus, &CpuPlace::package);
    described.nodes = static_cast<uint32_t>(list_nodes().size());
    described.page_bytes = static_cast<uint32_t>(facts.page_size);
    described.nominal_khz = facts.cpu_khz;
    value_of_key(cpu_description(), "vendor_id")
        .copy(described.vendor, sizeof described.vendor - 1);
    facts.cpu_model.copy(described.model, sizeof described.model - 1);
    out.put(0, described);
  });
}

addrtop_status addrtop_list_cpus(addrtop_cpu* cpus, size_t capacity, size_t* count) {
  return guarded([&] {
    std::vector<addrtop_cpu> all;
    for (const CpuPlace& cpu : list_cpus()) {
      all.push_back({0, cpu.number, id_or_unknown(cpu.core), id_or_unknown(cpu.package),
                     id_or_unknown(cpu.node)});
    }
    copy_out(all, cpus, capacity, count);
  });
}

addrtop_status addrtop_list_caches(uint32_t cpu, addrtop_cache* caches, size_t capacity,
                                   size_t* count) {
  return guarded([&] {
    if (!std::ranges::binary_search(online_cpus(), cpu)) {
      throw failure(Reason::not_found, fmt::format("CPU {} is not online", cpu),
                    "take one from addrtop_list_cpus()");
    }
    std::vector<addrtop_cache> all;
    for (const CacheFacts& cache : list_caches(cpu)) {
      uint32_t holds = 0;
      if (cache.holds_data) holds |= ADDRTOP_CACHE_DATA;
      if (cache.holds_instructions) holds |= ADDRTOP_CACHE_INSTRUCTIONS;
      all.push_back(
          {0, holds, cache.level, cache.line_bytes, cache.ways, cache.sharing_cpus, cache.bytes});
    }
    copy_out(all, caches, capacity, count);
  });
}

addrtop_status addrtop_list_nodes(addrtop_node* nodes, size_t capacity, size_t* count) {
  return guarded([&] {
    std::vector<addrtop_node> all;
    for (const NodeFacts& node : list_nodes()) {
      all.push_back({0, node.number, node.bytes, node.free_bytes});
    }
    copy_out(all, nodes, capacity, count);
  });
}

addrtop_status addrtop_node_distance(uint32_t from, uint32_t to, uint32_t* distance) {
  return guarded([&] {
    const std::vector<NodeFacts> nodes = list_nodes();
    required(distance, "the pointer to the distance") =
        nodes[place_of_node(nodes, from)].distances.at(place_of_node(nodes, to));
  });
}

addrtop_status addrtop_node_of_address(const void* address, uint32_t* node) {
  return guarded([&] {
    uint32_t& result = required(node, "the pointer to the node");
    const u64 asked = reinterpret_cast<std::uintptr_t>(address);
    int place = 0;
    if (const int error = find_nodes(0, {&asked, 1}, {&place, 1}); error != 0) {
      throw failure(error == ENOSYS ? Reason::unavailable : Reason::permission,
                    "cannot ask for a page's node: move_pages: " + errno_text(error),
                    "use a kernel with NUMA, and allow that call in any seccomp filter");
    }
    if (place < 0) {
      throw failure(Reason::not_found, fmt::format("no memory is behind {}", address),
                    "write to the page first");
    }
    result = static_cast<uint32_t>(place);
  });
}
