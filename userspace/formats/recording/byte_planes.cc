#include "formats/recording/byte_planes.h"

#include <algorithm>
#include <bit>

namespace addrtop::recording {

void Planes::add(std::span<const u64> values) {
  while (!values.empty()) {
    const std::size_t size = std::min(values.size(), piece_size);
    add_piece(values.first(size));
    values = values.subspan(size);
  }
}

void Planes::add_piece(std::span<const u64> values) {
  std::array<std::array<ByteVector, piece_size / plane_step>, plane_count> piece;
  ByteTile used_bits{};
  std::size_t steps = 0;
  const auto split = [&](const u64* step) {
    const ByteTile tile = split_into_planes(step);
    for (std::size_t plane = 0; plane < plane_count; ++plane) {
      piece[plane][steps] = tile[plane];
      used_bits[plane] |= tile[plane];
    }
    ++steps;
  };
  while (steps < values.size() / plane_step) split(&values[steps * plane_step]);
  if (values.size() % plane_step != 0) {
    std::array<u64, plane_step> rest{};
    std::ranges::copy(values.subspan(steps * plane_step), rest.begin());
    split(rest.data());
  }

  for (std::size_t plane = 0; plane < plane_count; ++plane) {
    const auto [low, high] = std::bit_cast<std::array<u64, 2>>(used_bits[plane]);
    const bool was_zero = (mask_ >> plane & 1) == 0;
    if (was_zero && (low | high) == 0) continue;
    std::vector<u8>& bytes = planes_[plane];
    if (was_zero) bytes.assign(count_, 0);
    const auto* const added = reinterpret_cast<const u8*>(piece[plane].data());
    bytes.insert(bytes.end(), added, added + values.size());
    mask_ |= 1U << plane;
  }
  count_ += values.size();
}

u64 Planes::value_at(std::size_t index) const {
  u64 value = 0;
  for (unsigned rest = mask_; rest != 0; rest &= rest - 1) {
    const auto plane = static_cast<std::size_t>(std::countr_zero(rest));
    value |= u64{planes_.at(plane)[index]} << 8 * plane;
  }
  return value;
}

void Planes::write(PlaneCompressor& compressor, PlaneHabits& habits, ByteWriter& out) {
  out.varint(mask_);
  for (unsigned rest = mask_; rest != 0; rest &= rest - 1) {
    const auto plane = static_cast<std::size_t>(std::countr_zero(rest));
    out.sized(compressor.compress(std::as_bytes(std::span(planes_.at(plane))), habits.at(plane)));
  }
  clear();
}

}  // namespace addrtop::recording
