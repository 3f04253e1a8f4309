#pragma once

#include <algorithm>

#include "model/run.h"
#include "model/sample.h"

// Which NUMA node physical memory belongs to.
namespace addrtop {

// Sorts memory blocks, and joins the neighbours of one node.
inline std::vector<NodeRange> joined_ranges(std::vector<NodeRange> blocks) {
  std::ranges::sort(blocks, {}, &NodeRange::start);
  std::vector<NodeRange> ranges;
  for (const NodeRange& block : blocks) {
    if (!ranges.empty() && ranges.back().end == block.start && ranges.back().node == block.node) {
      ranges.back().end = block.end;
    } else {
      ranges.push_back(block);
    }
  }
  return ranges;
}

inline std::optional<u64> node_of(const std::vector<NodeRange>& ranges, u64 physical_address) {
  const auto range = std::ranges::upper_bound(ranges, physical_address, {}, &NodeRange::end);
  if (range == ranges.end() || range->start > physical_address) return {};
  return range->node;
}

// The range of a host that has only this node.
inline NodeRange all_memory_on(u64 node) { return {0, ~u64{0}, node}; }

// The node of a sample's data.
inline std::optional<u64> node_of(const std::vector<NodeRange>& ranges, const Sample& sample) {
  if (const auto node = extra_value(sample, AT_EXTRA_NODE)) return node;
  if (const auto address = extra_value(sample, AT_EXTRA_PHYS_ADDR))
    return node_of(ranges, *address);
  const bool has_one_node = ranges.size() == 1 && ranges[0].end == all_memory_on(0).end;
  if (has_one_node && has(sample, AT_HAS_ADDR)) return ranges[0].node;
  return {};
}

}  // namespace addrtop
