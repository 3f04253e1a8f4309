#pragma once

#include <algorithm>

#include "model/run.h"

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

}  // namespace addrtop
