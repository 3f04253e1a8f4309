#include "capture/allocs/named_blocks.h"

#include <algorithm>

namespace addrtop::allocs {

void NamedBlocks::add(Place place, u64 size, u64 time, std::string_view site) {
  auto known = longest_lives_.find(site);
  if (known == longest_lives_.end()) known = longest_lives_.emplace(site, 0).first;
  blocks_[place.pid][place.address] = {time, size, known};
}

bool NamedBlocks::remove(Place place, u64 time) {
  const auto process = blocks_.find(place.pid);
  if (process == blocks_.end()) return false;
  const auto removed = process->second.extract(place.address);
  if (!removed) return false;
  const Block& block = removed.mapped();
  block.site->second = std::max(block.site->second, time - std::min(time, block.birth));
  return true;
}

std::optional<u64> NamedBlocks::remove_within(Place place, u64 length) {
  const auto process = blocks_.find(place.pid);
  if (process == blocks_.end()) return {};
  auto& blocks = process->second;
  auto first = blocks.lower_bound(place.address);
  if (first != blocks.begin() &&
      place.address - std::prev(first)->first < std::prev(first)->second.size)
    --first;
  const auto end = blocks.lower_bound(place.address + std::min(length, ~place.address));
  if (first == end) return {};
  const u64 start = first->first;
  blocks.erase(first, end);
  return start;
}

std::vector<u32> NamedBlocks::processes() const {
  std::vector<u32> pids;
  pids.reserve(blocks_.size());
  for (const auto& [pid, blocks] : blocks_) pids.push_back(pid);
  return pids;
}

std::vector<NamedBlocks::Survivor> NamedBlocks::survivors_at(u64 time) const {
  std::vector<Survivor> survivors;
  for (const auto& [pid, blocks] : blocks_) {
    for (const auto& [address, block] : blocks) {
      const auto& [site, longest_life] = *block.site;
      survivors.push_back(
          {{pid, address}, block.size, site, block.birth + 2 * longest_life > time});
    }
  }
  return survivors;
}

}  // namespace addrtop::allocs
