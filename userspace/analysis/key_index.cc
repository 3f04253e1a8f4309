#include "analysis/key_index.h"

#include <array>

namespace addrtop {
namespace {

constexpr std::size_t keys_per_block = 128;

template <std::size_t words>
constexpr std::integral_constant<std::size_t, words> fixed_width;

}  // namespace

void KeyIndex::index_all(const u64* words, std::span<u32> indexes) {
  while (!indexes.empty()) {
    const auto block = indexes.first(std::min(indexes.size(), keys_per_block));
    switch (key_words_) {
      case 2: index_block(words, block, fixed_width<2>); break;
      case 3: index_block(words, block, fixed_width<3>); break;
      case 4: index_block(words, block, fixed_width<4>); break;
      default: index_block(words, block, key_words_);
    }
    words += block.size() * key_words_;
    indexes = indexes.subspan(block.size());
  }
}

// Most keys are in the first slot that they try. No branch depends on that: the others are listed,
// and searched for at the end.
template <typename Width>
void KeyIndex::index_block(const u64* words, std::span<u32> indexes, Width width) {
  if (size_ == 0) index_of(words);  // so that an empty slot has a key to differ from
  const Slot* const slots = slots_.data();
  const u64* const keys = keys_.data();
  const std::size_t mask = slots_.size() - 1;
  std::array<u32, keys_per_block> hashes;
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    hashes[i] = hash_of(words + i * width, width);
    __builtin_prefetch(&slots[hashes[i] & mask]);
  }
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    const Slot slot = slots[hashes[i] & mask];
    indexes[i] = (slot.number - u32{slot.number != 0}) & -u32{slot.hash == hashes[i]};
    __builtin_prefetch(keys + indexes[i] * width);
  }
  std::array<u32, keys_per_block> missed;
  std::size_t misses = 0;
  for (u32 i = 0; i < indexes.size(); ++i) {
    missed[misses] = i;
    misses += !are_equal(keys + indexes[i] * width, words + i * width, width);
  }
  for (const u32 i : std::span(missed).first(misses))
    indexes[i] = static_cast<u32>(find_or_add(words + i * width, hashes[i]));
}

void KeyIndex::grow() {
  LargeVector<Slot> larger(2 * slots_.size());
  for (const Slot slot : slots_) {
    if (slot.number == 0) continue;
    std::size_t place = slot.hash & (larger.size() - 1);
    while (larger[place].number != 0) place = (place + 1) & (larger.size() - 1);
    larger[place] = slot;
  }
  slots_ = std::move(larger);
}

}  // namespace addrtop
