#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

// Each CPU has rings of its own, and the kernel keeps them resident. So the more CPUs a host has,
// the smaller each ring is.
namespace addrtop {

constexpr std::size_t kibibyte = 1024;

// A power of two: one CPU's part of `total_kib`, kept between the two limits.
constexpr std::size_t ring_size_within(std::size_t total_kib, std::size_t cpus,
                                       std::size_t least_kib, std::size_t most_kib) {
  return std::clamp(std::bit_floor(total_kib / cpus), least_kib, most_kib) * kibibyte;
}

// For the mappings and threads of all processes. A burst of those comes from one CPU, so where
// there are few, a user who may lock any amount gives each more room.
constexpr std::size_t sideband_ring_size(std::size_t cpus, bool may_lock_any_amount) {
  return std::max(ring_size_within(64 * kibibyte, cpus, 64, 256),
                  may_lock_any_amount ? ring_size_within(4 * kibibyte, cpus, 0, 1024) : 0);
}

// For SPE's notices of data and of context switches.
constexpr std::size_t notice_ring_size(std::size_t cpus) {
  return ring_size_within(32 * kibibyte, cpus, 32, 128);
}

// For the samples of one source under a small budget, which brings few of them.
constexpr std::size_t frugal_ring_size(std::size_t cpus) {
  return ring_size_within(32 * kibibyte, cpus, 32, 512);
}

}  // namespace addrtop
