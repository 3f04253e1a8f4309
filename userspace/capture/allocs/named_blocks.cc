#include "capture/allocs/named_blocks.h"

#include <algorithm>

namespace addrtop::allocs {

void NamedBlocks::add(Place place, u64 time, std::string_view site) {
  auto known = longest_lives_.find(site);
  if (known == longest_lives_.end()) known = longest_lives_.emplace(site, 0).first;
  blocks_[place.pid][place.address] = {time, &known->second};
}

bool NamedBlocks::remove(Place place, u64 time) {
  const auto process = blocks_.find(place.pid);
  if (process == blocks_.end()) return false;
  const auto removed = process->second.extract(place.address);
  if (!removed) return false;
  const Block& block = removed.mapped();
  *block.longest_life = std::max(*block.longest_life, time - std::min(time, block.birth));
  return true;
}

bool NamedBlocks::remove_within(Place place, u64 length) {
  const auto process = blocks_.find(place.pid);
  if (process == blocks_.end()) return false;
  auto& blocks = process->second;
  const std::size_t before = blocks.size();
  blocks.erase(blocks.lower_bound(place.address),
               blocks.lower_bound(place.address + std::min(length, ~place.address)));
  return blocks.size() != before;
}

std::vector<u32> NamedBlocks::processes() const {
  std::vector<u32> pids;
  pids.reserve(blocks_.size());
  for (const auto& [pid, blocks] : blocks_) pids.push_back(pid);
  return pids;
}

std::vector<NamedBlocks::Place> NamedBlocks::short_lived(u64 time) const {
  std::vector<Place> places;
  for (const auto& [pid, blocks] : blocks_) {
    for (const auto& [address, block] : blocks) {
      if (block.birth + 2 * *block.longest_life > time) places.push_back({pid, address});
    }
  }
  return places;
}

}  // namespace addrtop::allocs
