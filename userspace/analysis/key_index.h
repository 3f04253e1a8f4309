#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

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

  // The result equals the earlier size() if the key is new.
  std::size_t index_of(const u64* words) { return find_or_add(words, hash_of(words)); }

  // The same for keys that lie one after the other. Their cache misses overlap.
  void index_all(const u64* words, std::span<u32> indexes) {
    for (std::size_t i = 0; i < indexes.size(); ++i) {
      indexes[i] = hash_of(words + i * key_words_);
      __builtin_prefetch(&slots_[indexes[i] & (slots_.size() - 1)]);
    }
    for (const u32 hash : indexes) {
      const u32 number = slots_[hash & (slots_.size() - 1)].number;
      __builtin_prefetch(keys_.data() + (std::max(number, 1U) - 1) * key_words_);
    }
    for (std::size_t i = 0; i < indexes.size(); ++i)
      indexes[i] = static_cast<u32>(find_or_add(words + i * key_words_, indexes[i]));
  }

  [[nodiscard]] std::optional<std::size_t> find(const u64* words) const {
    const u32 number = slots_[place_for(words, hash_of(words))].number;
    return number != 0 ? std::optional<std::size_t>(number - 1) : std::nullopt;
  }

  // For each of `firsts`, those of `values` whose key begins with it. `values` go by index.
  template <typename Value>
  [[nodiscard]] std::vector<std::vector<Value>> gather(std::span<const u32> firsts,
                                                       const std::vector<Value>& values) const {
    std::vector<std::vector<Value>> lists(firsts.size());
    if (firsts.empty()) return lists;
    std::vector<std::vector<Value>*> list_of(*std::ranges::max_element(firsts) + std::size_t{1});
    for (std::size_t i = 0; i < firsts.size(); ++i) list_of[firsts[i]] = &lists[i];
    for (std::size_t index = 0; index < size_; ++index) {
      const u64 first = key(index)[0];
      if (first < list_of.size() && list_of[first] != nullptr)
        list_of[first]->push_back(values[index]);
    }
    return lists;
  }

 private:
  struct Slot {
    u32 hash = 0;
    u32 number = 0;  // the index plus one; 0 is empty
  };

  std::size_t find_or_add(const u64* words, u32 hash) {
    const std::size_t place = place_for(words, hash);
    if (slots_[place].number != 0) return slots_[place].number - 1;
    keys_.insert(keys_.end(), words, words + key_words_);
    slots_[place] = {hash, static_cast<u32>(++size_)};
    if (2 * size_ > slots_.size()) grow();
    return size_ - 1;
  }

  [[nodiscard]] u32 hash_of(const u64* words) const {
    u64 mixed = 0;
    for (std::size_t i = 0; i < key_words_; ++i) mixed = at_mix(mixed, words[i]);
    return static_cast<u32>(mixed);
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
    u64 difference = 0;
    for (std::size_t i = 0; i < key_words_; ++i)
      difference |= keys_[index * key_words_ + i] ^ words[i];
    return difference == 0;
  }

  void grow() {
    std::vector<Slot> larger(2 * slots_.size());
    for (const Slot slot : slots_) {
      if (slot.number == 0) continue;
      std::size_t place = slot.hash & (larger.size() - 1);
      while (larger[place].number != 0) place = (place + 1) & (larger.size() - 1);
      larger[place] = slot;
    }
    slots_ = std::move(larger);
  }

  std::size_t key_words_;
  std::size_t size_ = 0;
  std::vector<Slot> slots_;
  std::vector<u64> keys_;
};

}  // namespace addrtop
