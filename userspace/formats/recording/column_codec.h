#pragma once

#include <array>
#include <cstring>
#include <optional>

#include "formats/zstd.h"

// Packs one column of numbers. Values are split into byte planes, each compressed alone, so that
// a noisy low byte does not spoil the regular ones above it.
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
  };

  // Compresses a plane into one zstd frame, valid until the next call.
  Bytes compress(Bytes plane, Habit& habit) {
    if (habit.chunks_without_search != 0) {
      --habit.chunks_without_search;
      return without_search_.compress(plane);
    }
    const Bytes searched = with_search_.compress(plane);
    // Without repeats, a byte takes at least a bit. Half a bit more is worth the time of a search
    // that finds many.
    const std::size_t worth_paying = plane.size() / 16;
    if (plane.size() < least_telling_size || searched.size() < worth_paying) return searched;
    const Bytes unsearched = without_search_.compress(plane);
    if (unsearched.size() > searched.size() + worth_paying) return searched;
    habit.chunks_without_search = chunks_between_trials;
    return unsearched;
  }

 private:
  static constexpr u8 chunks_between_trials = 15;
  static constexpr std::size_t least_telling_size = 1024;

  Compressor with_search_;
  Compressor without_search_{Compressor::Repeats::ignored};
};

// How a column is packed. Recordings store these numbers.
enum class Encoding : u8 { constant, plain, delta, dictionary };

class ColumnEncoder {
 public:
  using Habits = std::array<PlaneCompressor::Habit, plane_count>;

  // Packs a column, with `values` as scratch. A dictionary that grows too large gives way to
  // deltas. `habits` go with the column from chunk to chunk.
  void encode(std::span<u64> values, Encoding preferred, Habits& habits, ByteWriter& out);

 private:
  bool index_by_dictionary(std::span<u64> values);
  void write_planes(std::span<const u64> values, Habits& habits, ByteWriter& out);

  PlaneCompressor compressor_;
  std::vector<ByteVector> planes_;
  std::vector<u64> dictionary_;
  std::vector<u16> dictionary_slots_;
};

// So many samples stay in the first-level cache while each column passes over them.
constexpr std::size_t block_samples = 128;

// Keeps a column as unpacked planes, and makes its values a block at a time.
class ColumnDecoder {
 public:
  // Unpacks a column, which is all zero if it has no bytes. Only open() throws Malformed.
  void open(Bytes encoded, std::size_t count, Decompressor& decompressor);

  [[nodiscard]] std::optional<u64> constant() const {
    return encoding_ == Encoding::constant ? std::optional(start_) : std::nullopt;
  }

  void rewind() {
    next_step_ = 0;
    value_ = start_;
  }

  // Calls `take` with the index and the value of each of the next `count` in a column that is not
  // constant. `count` is a whole block unless it is the last.
  template <typename Take>
  void read(std::size_t count, Take take) {
    with_next_stored(count, [&](const auto* stored) { expand(stored, count, take); });
  }

 private:
  // Calls `use` with the next numbers as the planes have them, in a type that is wide enough.
  template <typename Use>
  void with_next_stored(std::size_t count, Use use) {
    if (plane_mask_ == 1) {
      use(block_of_plane(0));
    } else if (plane_mask_ == 3) {
      const u8* low = block_of_plane(0);
      const u8* high = block_of_plane(1);
      std::array<u16, block_samples> stored;
      for (std::size_t i = 0; i < count; ++i) stored[i] = static_cast<u16>(low[i] | high[i] << 8);
      use(stored.data());
    } else {
      std::array<u64, block_samples> stored;
      join(count, stored.data());
      use(stored.data());
    }
    next_step_ += block_samples / plane_step;
  }

  [[nodiscard]] const u8* block_of_plane(std::size_t plane) const {
    return reinterpret_cast<const u8*>(&planes_[plane][next_step_]);
  }

  template <typename Stored, typename Take>
  void expand(const Stored* stored, std::size_t count, Take take) {
    if (encoding_ == Encoding::delta) {
      u64 value = value_;
      for (std::size_t i = 0; i < count; ++i) take(i, value += from_zigzag(stored[i]));
      value_ = value;
    } else if (encoding_ == Encoding::dictionary) {
      const u64* dictionary = dictionary_.data();
      for (std::size_t i = 0; i < count; ++i) take(i, dictionary[stored[i]]);
    } else {
      for (std::size_t i = 0; i < count; ++i) take(i, stored[i]);
    }
  }

  static u64 from_zigzag(u64 stored) { return (stored >> 1) ^ -(stored & 1); }

  void read_dictionary(ByteReader& in, std::size_t count, Decompressor& decompressor);
  void read_planes(ByteReader& in, std::size_t count, Decompressor& decompressor);
  void check_indexes(std::size_t count);
  // Joins the planes into `values`, which has room for `count`, rounded up to whole steps.
  void join(std::size_t count, u64* values) const;

  Encoding encoding_ = Encoding::constant;
  u64 start_ = 0;  // the constant, or what the deltas start from
  u64 value_ = 0;  // where the deltas have got to
  std::vector<u64> dictionary_;
  u64 plane_mask_ = 0;
  std::array<std::vector<ByteVector>, plane_count> planes_;
  std::size_t next_step_ = 0;
};

}  // namespace addrtop::recording
