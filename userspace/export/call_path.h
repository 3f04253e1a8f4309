#pragma once

#include <string_view>
#include <vector>

#include "model/sample.h"

namespace addrtop {

// The outermost frame of a chain that stops short, so that its last caller is not taken for a root.
constexpr std::string_view incomplete_frame = "[incomplete]";
constexpr std::string_view unknown_frame = "[unknown]";

inline bool is_incomplete(const Sample& sample) {
  return has(sample, AT_CHAIN_BROKEN) || has(sample, AT_CHAIN_CUT);
}

// Calls `visit` with an address in the sampled instruction, then with one in each call.
template <typename Visit>
void for_each_instruction(const Sample& sample, Visit visit) {
  const bool has_ip = has(sample, AT_HAS_IP);
  if (has_ip) visit(sample.ip);
  for (const at_extra_kind side : {AT_EXTRA_KERNEL_CHAIN, AT_EXTRA_USER_CHAIN}) {
    const auto chain = extra_block(sample, side);
    const bool is_own_side = has_ip && has(sample, AT_IN_KERNEL) == (side == AT_EXTRA_KERNEL_CHAIN);
    // A precise sample of user code can be delivered in the kernel, which is then no caller.
    if (chain.empty() || (has_ip && !is_own_side && side == AT_EXTRA_KERNEL_CHAIN)) continue;
    if (!is_own_side) visit(chain[0]);
    for (const u64 return_address : chain.subspan(1)) {
      if (return_address != 0) visit(return_address - 1);
    }
  }
}

// Numbers that stand for a stack and its labels.
using PathKey = std::vector<u32>;

struct PathHash {
  std::size_t operator()(const PathKey& key) const {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(u32)});
  }
};

}  // namespace addrtop
