#include "model/name_pool.h"

#include <bit>
#include <utility>

namespace addrtop {

u32 NamePool::intern(std::string_view name) {
  if (2 * size() >= slots_.size()) index_anew(size());
  const auto hash = static_cast<u32>(std::hash<std::string_view>{}(name));
  const std::size_t mask = slots_.size() - 1;
  std::size_t place = hash & mask;
  for (; slots_[place].id != no_id; place = (place + 1) & mask) {
    if (slots_[place].hash == hash && texts_[slots_[place].id] == name) return slots_[place].id;
  }
  auto id = static_cast<u32>(texts_.size());
  if (free_ids_.empty()) {
    texts_.emplace_back(name);
  } else {
    id = free_ids_.back();
    free_ids_.pop_back();
    texts_[id] = name;
  }
  slots_[place] = {hash, id};
  return id;
}

void NamePool::keep_only(const UsedNames& used) {
  for (Slot& slot : slots_) {
    if (slot.id == no_id || used.contains(slot.id)) continue;
    std::string().swap(texts_[slot.id]);
    free_ids_.push_back(std::exchange(slot.id, no_id));
  }
  index_anew(size());
}

void NamePool::index_anew(std::size_t names) {
  const std::size_t mask = std::bit_ceil(2 * names + 16) - 1;
  for (const Slot slot : std::exchange(slots_, std::vector<Slot>(mask + 1))) {
    if (slot.id == no_id) continue;
    std::size_t place = slot.hash & mask;
    while (slots_[place].id != no_id) place = (place + 1) & mask;
    slots_[place] = slot;
  }
}

}  // namespace addrtop
