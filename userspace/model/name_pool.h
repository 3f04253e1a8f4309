#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// The ids that a pool must keep, as their holders list them.
class UsedNames {
 public:
  void add(u32 id) {
    if (id >= is_used_.size()) is_used_.resize(2 * std::size_t{id} + 1);
    is_used_[id] = true;
  }
  void add(std::optional<u32> id) {
    if (id) add(*id);
  }
  [[nodiscard]] bool contains(u32 id) const { return id < is_used_.size() && is_used_[id]; }

  // For RangeMap::for_each_once(), so that what forked processes share is listed once.
  std::unordered_set<const void*> visited;

 private:
  std::vector<bool> is_used_;
};

// Gives each distinct name a number, so that tables of samples hold no strings.
class NamePool {
 public:
  u32 intern(std::string_view name);
  // A name's text, which stays in place for as long as the pool keeps the name.
  [[nodiscard]] std::string_view text(u64 id) const { return texts_[id]; }
  [[nodiscard]] std::size_t size() const { return texts_.size() - free_ids_.size(); }

  // Forgets all other names. Their texts are empty until later names get their ids.
  void keep_only(const UsedNames& used);

 private:
  static constexpr u32 no_id = ~u32{0};

  struct Slot {
    u32 hash = 0;
    u32 id = no_id;
  };

  void index_anew(std::size_t names);

  std::deque<std::string> texts_;
  std::vector<u32> free_ids_;
  std::vector<Slot> slots_;  // open addressing, a power of two, and at most half full
};

}  // namespace addrtop
