#include "formats/recording/column_codec.h"

#include <algorithm>

#include "formats/data_source_cache.h"

namespace addrtop::recording {
namespace {

constexpr std::size_t max_dictionary = 2048;
constexpr unsigned dictionary_slot_bits = 13;
constexpr std::size_t dictionary_slot_count = std::size_t{1} << dictionary_slot_bits;

std::size_t steps_for(std::size_t count) { return (count + plane_step - 1) / plane_step; }

}  // namespace

void write_constant_column(u64 value, ByteWriter& out) {
  out.varint(static_cast<u64>(Encoding::constant));
  out.varint(value);
}

void DeltaColumn::write(PlaneCompressor& compressor, PlaneHabits& habits, ByteWriter& out) {
  const u64 first = std::exchange(first_, {}).value_or(0);
  if (deltas_.are_all_zero()) {
    deltas_.clear();
    return write_constant_column(first, out);
  }
  out.varint(static_cast<u64>(Encoding::delta));
  out.varint(first);
  deltas_.write(compressor, habits, out);
}

void ColumnEncoder::add(std::span<u64> values) {
  if (encoding_ != Encoding::delta) {
    if (planes_.size() == 0) first_ = values[0];
    u64 differences = differences_;
    for (const u64 value : values) differences |= value ^ first_;
    differences_ = differences;
    if (encoding_ == Encoding::plain || index_by_dictionary(values)) return planes_.add(values);
    deltas_.add(planes_.size(), [this](std::size_t i) { return dictionary_[planes_.value_at(i)]; });
    encoding_ = Encoding::delta;
  }
  deltas_.add(values.size(), [values](std::size_t i) { return values[i]; });
}

void ColumnEncoder::write(PlaneCompressor& compressor, ByteWriter& out) {
  if (encoding_ == Encoding::delta) {
    deltas_.write(compressor, habits_, out);
  } else if (differences_ == 0) {
    write_constant_column(first_, out);
  } else {
    out.varint(static_cast<u64>(encoding_));
    if (encoding_ == Encoding::dictionary) write_dictionary(compressor, out);
    planes_.write(compressor, habits_, out);
  }
  encoding_ = preferred_;
  planes_.clear();
  differences_ = dictionary_size_ = 0;
}

// Replaces each value by its index, or leaves them all as they were.
bool ColumnEncoder::index_by_dictionary(std::span<u64> values) {
  if (dictionary_size_ == 0) dictionary_slots_.assign(dictionary_slot_count, 0);
  dictionary_.resize(max_dictionary);
  u64* const entries = dictionary_.data();
  u16* const slots = dictionary_slots_.data();
  u16 size = dictionary_size_;
  for (std::size_t done = 0; done < values.size(); ++done) {
    const u64 value = values[done];
    std::size_t slot = top_bits_of_hash(value, dictionary_slot_bits);
    while (slots[slot] != 0 && entries[slots[slot] - 1U] != value)
      slot = (slot + 1) % dictionary_slot_count;
    if (slots[slot] == 0) {
      if (size == max_dictionary) {
        for (u64& index : values.first(done)) index = entries[index];
        return false;
      }
      entries[size] = value;
      slots[slot] = ++size;
    }
    values[done] = slots[slot] - 1U;
  }
  dictionary_size_ = size;
  return true;
}

void ColumnEncoder::write_dictionary(PlaneCompressor& compressor, ByteWriter& out) {
  const std::span entries = std::span(dictionary_).first(dictionary_size_);
  out.varint(entries.size());
  u64 last = 0;
  for (u64& entry : entries) entry = to_zigzag(entry - std::exchange(last, entry));
  PlaneHabits none{};
  entry_planes_.add(entries);
  entry_planes_.write(compressor, none, out);
}

void ColumnDecoder::open(Bytes encoded, std::size_t count, Decompressor& decompressor) {
  encoding_ = Encoding::constant;
  start_ = 0;
  if (encoded.empty()) return;
  ByteReader in(encoded);
  encoding_ = in.read<Encoding>();
  if (encoding_ > Encoding::dictionary) throw Malformed("a column has an unknown encoding");
  if (encoding_ == Encoding::constant || encoding_ == Encoding::delta) start_ = in.varint();
  if (encoding_ == Encoding::dictionary) read_dictionary(in, count, decompressor);
  if (encoding_ != Encoding::constant) read_planes(in, count, decompressor);
  if (encoding_ == Encoding::dictionary) check_indexes(count);
  rewind();
}

void ColumnDecoder::check_indexes(std::size_t count) {
  for (std::size_t start = 0; start < count; start += block_samples) {
    const std::size_t size = std::min(block_samples, count - start);
    with_next_stored(size, [&](const auto* indexes) {
      auto highest = indexes[0];
      // With std::max, GCC takes one index at a time.
      for (const auto index : std::span(indexes, size)) highest = index > highest ? index : highest;
      if (highest >= dictionary_.size()) throw Malformed("an index is outside its dictionary");
    });
  }
}

void ColumnDecoder::read_dictionary(ByteReader& in, std::size_t count, Decompressor& decompressor) {
  const u64 size = in.varint();
  if (size > count) throw Malformed("a dictionary is larger than its column");
  read_planes(in, size, decompressor);
  dictionary_.resize(steps_for(size) * plane_step);
  join(size, dictionary_.data());
  dictionary_.resize(size);
  u64 previous = 0;
  for (u64& entry : dictionary_) entry = previous += from_zigzag(entry);
}

void ColumnDecoder::read_planes(ByteReader& in, std::size_t count, Decompressor& decompressor) {
  next_step_ = 0;
  plane_mask_ = in.varint();
  if (plane_mask_ > 0xff) throw Malformed("a column has more than eight planes");
  for (u64 mask = plane_mask_; mask != 0; mask &= mask - 1) {
    std::vector<ByteVector>& plane = planes_.at(static_cast<std::size_t>(std::countr_zero(mask)));
    plane.resize(std::max(plane.size(), steps_for(count)));
    decompressor.decompress_into(in.sized(), std::as_writable_bytes(std::span(plane)).first(count));
  }
}

void ColumnDecoder::join(std::size_t count, u64* values) const {
  const u64 mask = plane_mask_;
  const std::size_t first = next_step_;
  for (std::size_t step = 0; step < steps_for(count); ++step) {
    ByteTile tile;
    for (std::size_t plane = 0; plane < plane_count; ++plane)
      tile[plane] = (mask >> plane & 1) != 0 ? planes_[plane][first + step] : ByteVector{};
    join_planes(tile, values + step * plane_step);
  }
}

}  // namespace addrtop::recording
