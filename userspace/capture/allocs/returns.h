#pragma once

#include <vector>

#include "unwind/frame_table.h"

namespace addrtop::allocs {

#if defined(__aarch64__)
inline constexpr const unwind::Architecture& own_architecture = unwind::arm;
#else
inline constexpr const unwind::Architecture& own_architecture = unwind::x86;
#endif

// The return instructions that jumps lead to from `entries`, tail calls within the file included.
// All are offsets in the file of `table`, whose rules tell code from what lies between functions.
std::vector<u64> find_returns(unwind::FrameTable& table, std::vector<u64> entries);

}  // namespace addrtop::allocs
