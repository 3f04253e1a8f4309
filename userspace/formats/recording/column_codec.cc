#include "formats/recording/column_codec.h"

#include <algorithm>

#include "bpf/table.h"

namespace addrtop::recording {
namespace {

constexpr std::size_t max_dictionary = 2048;
constexpr std::size_t dictionary_slot_count = 4 * max_dictionary;

// Zigzag: small steps in either direction become small numbers.
void to_deltas(std::span<u64> values, u64 previous) {
  for (u64& value : values) {
    const u64 step = value - std::exchange(previous, value);
    value = (step << 1) ^ -(step >> 63);
  }
}

void from_deltas(std::span<u64> values, u64 previous) {
  for (u64& value : values) value = previous += (value >> 1) ^ -(value & 1);
}

}  // namespace

void ColumnEncoder::encode(std::span<u64> values, Encoding preferred, ByteWriter& out) {
  const u64 first = values[0];
  Encoding encoding = preferred;
  if (std::ranges::all_of(values, [first](u64 value) { return value == first; })) {
    encoding = Encoding::constant;
  } else if (preferred == Encoding::dictionary && !index_by_dictionary(values)) {
    encoding = Encoding::delta;
  }
  out.varint(static_cast<u64>(encoding));
  if (encoding == Encoding::constant || encoding == Encoding::delta) out.varint(first);
  if (encoding == Encoding::delta) to_deltas(values, first);
  if (encoding == Encoding::dictionary) {
    out.varint(dictionary_.size());
    to_deltas(dictionary_, 0);
    write_planes(dictionary_, out);
  }
  if (encoding != Encoding::constant) write_planes(values, out);
}

// Replaces each value by its index, or leaves them all as they were.
bool ColumnEncoder::index_by_dictionary(std::span<u64> values) {
  dictionary_.clear();
  dictionary_slots_.assign(dictionary_slot_count, 0);
  for (std::size_t done = 0; done < values.size(); ++done) {
    const u64 value = values[done];
    std::size_t slot = at_mix(0, value) % dictionary_slot_count;
    while (dictionary_slots_[slot] != 0 && dictionary_[dictionary_slots_[slot] - 1U] != value) {
      slot = (slot + 1) % dictionary_slot_count;
    }
    if (dictionary_slots_[slot] == 0) {
      if (dictionary_.size() == max_dictionary) {
        for (u64& index : values.first(done)) index = dictionary_[index];
        return false;
      }
      dictionary_.push_back(value);
      dictionary_slots_[slot] = static_cast<u16>(dictionary_.size());
    }
    values[done] = dictionary_slots_[slot] - 1U;
  }
  return true;
}

// A mask of the planes that are not all zero, then those planes.
void ColumnEncoder::write_planes(std::span<const u64> values, ByteWriter& out) {
  u64 used_bits = 0;
  for (const u64 value : values) used_bits |= value;
  u64 mask = 0;
  for (unsigned plane = 0; plane < 8; ++plane) {
    if (static_cast<u8>(used_bits >> (8 * plane)) != 0) mask |= 1U << plane;
  }
  out.varint(mask);
  plane_.resize(values.size());
  for (; mask != 0; mask &= mask - 1) {
    const int shift = 8 * std::countr_zero(mask);
    std::ranges::transform(values, plane_.begin(),
                           [shift](u64 value) { return static_cast<std::byte>(value >> shift); });
    out.sized(compressor_.compress(plane_));
  }
}

void ColumnDecoder::decode(Bytes encoded, std::span<u64> values) {
  ByteReader in(encoded);
  switch (in.read<Encoding>()) {
    case Encoding::constant: std::ranges::fill(values, in.varint()); return;
    case Encoding::plain: read_planes(in, values); return;
    case Encoding::delta: {
      const u64 first = in.varint();
      read_planes(in, values);
      from_deltas(values, first);
      return;
    }
    case Encoding::dictionary: {
      const u64 size = in.varint();
      if (size > values.size()) throw Malformed("a dictionary is larger than its column");
      dictionary_.resize(size);
      read_planes(in, dictionary_);
      from_deltas(dictionary_, 0);
      read_planes(in, values);
      for (u64& value : values) {
        if (value >= size) throw Malformed("an index is outside its dictionary");
        value = dictionary_[value];
      }
      return;
    }
  }
  throw Malformed("a column has an unknown encoding");
}

void ColumnDecoder::read_planes(ByteReader& in, std::span<u64> values) {
  std::ranges::fill(values, 0);
  u64 mask = in.varint();
  if (mask > 0xff) throw Malformed("a column has more than eight planes");
  for (; mask != 0; mask &= mask - 1) {
    const int shift = 8 * std::countr_zero(mask);
    const Bytes plane = decompressor_.decompress(in.sized(), values.size());
    if (plane.size() != values.size()) throw Malformed("a column is too short");
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] |= static_cast<u64>(plane[i]) << shift;
  }
}

}  // namespace addrtop::recording
