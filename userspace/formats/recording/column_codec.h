#pragma once

#include "formats/zstd.h"

// Packs one column of numbers. Values are split into byte planes, each compressed alone, so that
// a noisy low byte does not spoil the regular ones above it.
namespace addrtop::recording {

// Stored in recordings.
enum class Encoding : u8 { constant, plain, delta, dictionary };

class ColumnEncoder {
 public:
  // Uses `values` as scratch. A dictionary that grows too large gives way to deltas.
  void encode(std::span<u64> values, Encoding preferred, ByteWriter& out);

 private:
  bool index_by_dictionary(std::span<u64> values);
  void write_planes(std::span<const u64> values, ByteWriter& out);

  Compressor compressor_;
  std::vector<std::byte> plane_;
  std::vector<u64> dictionary_;
  std::vector<u16> dictionary_slots_;
};

// `encoded` is not empty.
inline bool is_constant(Bytes encoded) {
  return static_cast<Encoding>(encoded[0]) == Encoding::constant;
}

class ColumnDecoder {
 public:
  void decode(Bytes encoded, std::span<u64> values);

 private:
  void read_planes(ByteReader& in, std::span<u64> values);

  Decompressor decompressor_;
  std::vector<u64> dictionary_;
};

}  // namespace addrtop::recording
