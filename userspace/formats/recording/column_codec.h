#pragma once

#include <array>
#include <cstring>
#include <optional>

#include "formats/recording/byte_planes.h"

// Packs and unpacks one column of numbers.
namespace addrtop::recording {

// Small steps in either direction become small numbers.
inline u64 to_zigzag(u64 step) { return (step << 1) ^ -(step >> 63); }
inline u64 from_zigzag(u64 stored) { return (stored >> 1) ^ -(stored & 1); }

// A column of deltas, which are worked out while the values are still in the cache.
class DeltaColumn {
 public:
  // Adds `count` values, each of which `value_at` gives by its index.
  void add(std::size_t count, const auto& value_at) {
    if (count != 0 && !first_) first_ = last_ = value_at(0);
    std::array<u64, Planes::piece_size> piece;
    u64 last = last_;
    for (std::size_t done = 0; done < count; done += piece.size()) {
      const std::size_t size = std::min(piece.size(), count - done);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < size; ++i) {
        const u64 value = value_at(done + i);
        piece[i] = to_zigzag(value - std::exchange(last, value));
      }
      deltas_.add(std::span(piece).first(size));
    }
    last_ = last;
  }
  // Packs all that has been added, and forgets it.
  void write(PlaneCompressor& compressor, PlaneHabits& habits, ByteWriter& out);

 private:
  std::optional<u64> first_;
  u64 last_ = 0;
  Planes deltas_;
};

// How a column is packed. Recordings store these numbers.
enum class Encoding : u8 { constant, plain, delta, dictionary };

void write_constant_column(u64 value, ByteWriter& out);

// Takes a column a block at a time, and keeps only its byte planes. A dictionary that grows too
// large gives way to deltas until the next write().
class ColumnEncoder {
 public:
  explicit ColumnEncoder(Encoding preferred) : preferred_(preferred), encoding_(preferred) {}

  // Adds at least one value, and uses `values` as scratch.
  void add(std::span<u64> values);
  // A quicker way to add to a column that prefers deltas.
  DeltaColumn& deltas() { return deltas_; }
  // Packs all that has been added, and forgets it.
  void write(PlaneCompressor& compressor, ByteWriter& out);

 private:
  bool index_by_dictionary(std::span<u64> values);
  void write_dictionary(PlaneCompressor& compressor, ByteWriter& out);

  Encoding preferred_;
  Encoding encoding_;
  PlaneHabits habits_{};
  DeltaColumn deltas_;
  Planes planes_;  // of the plain values, or of the indexes
  u64 first_ = 0;
  u64 differences_ = 0;  // the bits in which some value is not like the first
  std::vector<u64> dictionary_;
  std::vector<u16> dictionary_slots_;  // an index plus one; 0 is empty
  u16 dictionary_size_ = 0;
  Planes entry_planes_;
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
