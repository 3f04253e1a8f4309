#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "analysis/large_vector.h"
#include "bpf/table.h"
#include "model/integers.h"

namespace addrtop {

// Numbers keys of a fixed count of words 0, 1, 2 and so on, as they first appear. It allocates only
// when it doubles.
class KeyIndex {
 public:
  explicit KeyIndex(std::size_t key_words) : key_words_(key_words), slots_(1024) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<const u64> key(std::size_t index) const {
    return std::span(keys_).subspan(index * key_words_, key_words_);
  }

  void reserve(std::size_t keys) { keys_.reserve(keys * key_words_); }

  // The result equals the earlier size() if the key is new.
  std::size_t index_of(const u64* words) { return find_or_add(words, hash_of(words, key_words_)); }

  // Indexes keys that lie one after the other, so that their cache misses overlap.
  void index_all(const u64* words, std::span<u32> indexes);

  [[nodiscard]] std::optional<std::size_t> find(const u64* words) const {
    const u32 number = slots_[place_for(words, hash_of(words, key_words_))].number;
    return number != 0 ? std::optional<std::size_t>(number - 1) : std::nullopt;
  }

  // Gathers, for each of `firsts`, the `values` whose key begins with it. `values` go by index.
  template <typename Value>
  [[nodiscard]] std::vector<std::vector<Value>> gather(std::span<const u32> firsts,
                                                       const std::vector<Value>& values) const {
    return gather_with<Value>(firsts, [&values](std::size_t index) { return values[index]; });
  }

  // The same, for values that are made only when they are needed.
  template <typename Value, typename ValueAt>
  [[nodiscard]] std::vector<std::vector<Value>> gather_with(std::span<const u32> firsts,
                                                            ValueAt value_at) const {
    std::vector<std::vector<Value>> lists(firsts.size());
    if (firsts.empty()) return lists;
    std::vector<std::vector<Value>*> list_of(*std::ranges::max_element(firsts) + std::size_t{1});
    for (std::size_t i = 0; i < firsts.size(); ++i) list_of[firsts[i]] = &lists[i];
    for (std::size_t index = 0; index < size_; ++index) {
      const u64 first = key(index)[0];
      if (first < list_of.size() && list_of[first] != nullptr)
        list_of[first]->push_back(value_at(index));
    }
    return lists;
  }

 private:
  struct Slot {
    u32 hash = 0;
    u32 number = 0;  // the index plus one; 0 is empty
  };

  // `Width` is a number, or a constant for which the loops unroll.
  template <typename Width>
  void index_block(const u64* words, std::span<u32> indexes, Width width);

  std::size_t find_or_add(const u64* words, u32 hash) {
    const std::size_t place = place_for(words, hash);
    if (slots_[place].number != 0) return slots_[place].number - 1;
    for (const u64 word : std::span(words, key_words_)) keys_.push_back(word);
    slots_[place] = {hash, static_cast<u32>(++size_)};
    if (is_crowded()) grow();
    return size_ - 1;
  }

  static u32 hash_of(const u64* words, std::size_t width) {
    u64 mixed = 0;
    for (std::size_t i = 0; i < width; ++i) mixed = at_mix(mixed, words[i]);
    return static_cast<u32>(mixed);
  }

  static bool are_equal(const u64* left, const u64* right, std::size_t width) {
    u64 difference = 0;
    for (std::size_t i = 0; i < width; ++i) difference |= left[i] ^ right[i];
    return difference == 0;
  }

  // The key's slot, or the empty one that it would take.
  [[nodiscard]] std::size_t place_for(const u64* words, u32 hash) const {
    std::size_t place = hash & (slots_.size() - 1);
    for (; slots_[place].number != 0; place = (place + 1) & (slots_.size() - 1)) {
      if (slots_[place].hash == hash && is_key(slots_[place].number - 1, words)) break;
    }
    return place;
  }

  [[nodiscard]] bool is_key(std::size_t index, const u64* words) const {
    return are_equal(&keys_[index * key_words_], words, key_words_);
  }

  // While the slots fit in a cache, it pays to keep nearly every key in its first choice.
  [[nodiscard]] bool is_crowded() const {
    constexpr std::size_t most_roomy_slots = 64 * 1024;
    return size_ * (slots_.size() < most_roomy_slots ? 8 : 2) > slots_.size();
  }

  void grow();

  std::size_t key_words_;
  std::size_t size_ = 0;
  LargeVector<Slot> slots_;
  LargeVector<u64> keys_;
};

}  // namespace addrtop
