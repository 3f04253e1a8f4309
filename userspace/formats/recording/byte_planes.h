#pragma once

#include <array>
#include <cstring>
#include <utility>

#include "formats/zstd.h"

// Numbers are stored as byte planes, each compressed alone, so that a noisy low byte does not spoil
// the regular ones above it.
namespace addrtop::recording {

// Turns 16 numbers into their eight byte planes and back, with the vectors that every x86-64 and
// arm64 CPU has.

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

// Compresses byte planes. In a noisy one, zstd finds many short repeats that are only chance: they
// make the result larger, and both sides several times slower. So this class finds out which
// planes are noisy.
class PlaneCompressor {
 public:
  // What earlier chunks taught about one plane of one column.
  struct Habit {
    u8 chunks_without_search = 0;
    bool was_noisy = false;  // at the last trial
  };

  // Compresses a plane into one zstd frame, valid until the next call.
  Bytes compress(Bytes plane, Habit& habit) {
    if (habit.chunks_without_search != 0) {
      --habit.chunks_without_search;
      return without_search_.compress(plane);
    }
    const bool was_noisy = std::exchange(habit.was_noisy, false);
    const Bytes searched = with_search_.compress(plane);
    // Without repeats, a byte takes at least a bit. Half a bit more is worth the time of a search
    // that finds many.
    const std::size_t worth_paying = plane.size() / 16;
    if (plane.size() < least_telling_size || searched.size() < worth_paying) return searched;
    const Bytes unsearched = without_search_.compress(plane);
    if (unsearched.size() > searched.size() + worth_paying) return searched;
    habit = {.chunks_without_search = was_noisy ? later_pause : first_pause, .was_noisy = true};
    return unsearched;
  }

 private:
  // A trial on a noisy plane takes as long as five chunks without one.
  static constexpr u8 first_pause = 15;
  static constexpr u8 later_pause = 63;
  static constexpr std::size_t least_telling_size = 1024;

  Compressor with_search_{Compressor::Repeats::sought_nearby};
  Compressor without_search_{Compressor::Repeats::ignored};
};

using PlaneHabits = std::array<PlaneCompressor::Habit, plane_count>;

// Collects numbers as their byte planes. A plane that is all zero takes no memory.
class Planes {
 public:
  // So many numbers are split at once, which stay in the first-level cache.
  static constexpr std::size_t piece_size = 16 * plane_step;

  void add(std::span<const u64> values);
  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] u64 value_at(std::size_t index) const;
  [[nodiscard]] bool are_all_zero() const { return mask_ == 0; }
  // Writes a mask of the planes that are not all zero, then those planes, and forgets them.
  void write(PlaneCompressor& compressor, PlaneHabits& habits, ByteWriter& out);
  void clear() { count_ = mask_ = 0; }

 private:
  void add_piece(std::span<const u64> values);

  std::array<std::vector<u8>, plane_count> planes_;
  std::size_t count_ = 0;
  unsigned mask_ = 0;
};

}  // namespace addrtop::recording
