#pragma once

#include <array>
#include <cstring>

#include "model/integers.h"

// Turns 16 numbers into their eight byte planes and back, with the vectors that every x86-64 and
// arm64 CPU has.
namespace addrtop::recording {

constexpr std::size_t plane_count = sizeof(u64);
constexpr std::size_t plane_step = 16;

using ByteVector = u8 __attribute__((vector_size(plane_step)));
using ByteTile = std::array<ByteVector, plane_count>;

// Interleaves the two halves, which rotates the seven bits of each byte's place left by one.
inline ByteTile riffle(const ByteTile& tile) {
  ByteTile result;
  for (std::size_t i = 0; i < plane_count / 2; ++i) {
    const ByteVector left = tile[i];
    const ByteVector right = tile[i + plane_count / 2];
    result[2 * i] = __builtin_shufflevector(left, right, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21,
                                            6, 22, 7, 23);
    result[2 * i + 1] = __builtin_shufflevector(left, right, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28,
                                                13, 29, 14, 30, 15, 31);
  }
  return result;
}

// Splits 16 numbers into a vector for each plane.
inline ByteTile split_into_planes(const u64* values) {
  ByteTile tile;
  for (std::size_t i = 0; i < plane_count; ++i)
    std::memcpy(&tile[i], values + 2 * i, sizeof(ByteVector));
  return riffle(riffle(riffle(riffle(tile))));
}

inline void join_planes(const ByteTile& planes, u64* values) {
  const ByteTile tile = riffle(riffle(riffle(planes)));
  for (std::size_t i = 0; i < plane_count; ++i)
    std::memcpy(values + 2 * i, &tile[i], sizeof(ByteVector));
}

}  // namespace addrtop::recording
