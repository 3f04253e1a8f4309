#pragma once

#include <linux/types.h>

#include <cstddef>

namespace addrtop {

// The kernel's own types, so that pointers into the records shared with BPF need no casts.
using u8 = __u8;
using u16 = __u16;
using u32 = __u32;
using u64 = __u64;

constexpr u64 ns_per_second = 1'000'000'000;
constexpr u64 end_of_time = ~u64{0};

}  // namespace addrtop
