#include "analysis/pages/address_counter.h"

#include <sys/mman.h>

#include "sources/source.h"

namespace addrtop {
namespace {

constexpr std::size_t keys_at_once = 128;
// A smaller group is never thinned, since its estimate would rest on too few pages.
constexpr std::size_t least_thinned_group = 8192;
constexpr u32 most_thinning = 20;

std::array<u64, 3> key_of_page(std::span<const u64> key) {
  return {key[0], key[1], key[2] & -page_key_size};
}

}  // namespace

void AddressCounter::begin(const RunInfo& info, u32 run) {
  run_ = run;
  counts_faults_ = source_of(info).measure == Measure::faults;
}

MemorySpot memory_spot_of(const Sample& sample, const ProcessTable* processes, u32 run) {
  const u64 pid = is_kernel_address(sample.addr) ? kernel_pid : sample.pid;
  const Mapping* mapping =
      processes != nullptr ? processes->mapping_at(sample.pid, sample.addr) : nullptr;
  if (mapping == nullptr || (mapping->map_flags & MAP_SHARED) == 0 || mapping->inode == 0)
    return {u64{run} << 32 | pid, sample.addr};
  return {at_mix(at_mix(run, mapping->device), mapping->inode) | u64{1} << 63,
          sample.addr - mapping->start + mapping->file_offset};
}

AddressCounter::Key AddressCounter::key_of(u32 group, const Sample& sample) const {
  const auto [space, offset] = memory_spot_of(sample, processes_, run_);
  return {group, space, offset & -unit_};
}

std::optional<u32> AddressCounter::thinning_of(std::span<const u64> key) const {
  const u32 thinning = key[0] < thinning_.size() ? thinning_[key[0]] : 0;
  if (thinning == 0) return 0;
  const Key page = key_of_page(key);
  if (hot_pages_.size() != 0) {
    if (const auto hot = hot_pages_.find(page.data())) return hot_thinning_[*hot];
  }
  if (at_mix(at_mix(1, page[2]), page[1]) >> (64 - thinning) != 0) return {};
  return thinning;
}

void AddressCounter::add(SampleBatch batch, std::span<const u32> groups) {
  std::array<u64, 3 * keys_at_once> keys;
  std::array<u64, keys_at_once> counts;
  std::array<u32, keys_at_once> indexes;
  for (std::size_t next = 0; next < batch.size();) {
    std::size_t size = 0;
    for (; next < batch.size() && size < keys_at_once; ++next) {
      const Sample& sample = *batch[next];
      if (!has(sample, AT_HAS_ADDR) || groups[next] == no_group) continue;
      const Key key = key_of(groups[next], sample);
      if (counts_faults_) add_rest_of_page(key, sample.page_shift);
      if (!thinning_.empty() && !thinning_of(key)) continue;
      std::ranges::copy(key, &keys[3 * size]);
      counts[size++] = count_of(sample);
    }
    index_.index_all(keys.data(), std::span(indexes).first(size));
    samples_.resize(index_.size());
    for (std::size_t i = 0; i < size; ++i) samples_[indexes[i]] += counts[i];
    if (index_.size() > most_entries_) make_room();
  }
}

void AddressCounter::add_rest_of_page(Key key, u32 page_shift) {
  constexpr u32 largest_shift = 21;
  const u64 size = u64{1} << std::min(page_shift, largest_shift);
  if (size <= page_key_size) return;
  const u64 start = key[2] & -size;
  for (u64 offset = 0; offset < size; offset += page_key_size) {
    key[2] = start + offset;
    if (thinning_of(key)) index_.index_of(key.data());
  }
}

void AddressCounter::make_room() {
  while (index_.size() > most_entries_ / 4 * 3) {
    std::vector<std::size_t> sizes(thinning_.size());
    for (std::size_t index = 0; index < index_.size(); ++index) {
      const u64 group = index_.key(index)[0];
      if (group >= sizes.size()) sizes.resize(group + 1);
      if (group >= thinning_.size() || thinning_[group] < most_thinning) ++sizes[group];
    }
    const std::size_t least = std::max(least_thinned_group, std::ranges::max(sizes) / 2);
    std::vector<bool> is_chosen(sizes.size());
    for (std::size_t group = 0; group < sizes.size(); ++group)
      is_chosen[group] = sizes[group] >= least;
    if (std::ranges::max(sizes) >= least) {
      thin_out(is_chosen);
    } else {
      // All groups are small, so the memory follows their number, as that of their rows does.
      most_entries_ *= 2;
    }
  }
}

// Whether a page stays depends only on its count so far and on its hash, so the pages that stay
// have all their samples, and a known chance of being there.
void AddressCounter::thin_out(const std::vector<bool>& is_chosen) {
  thinning_.resize(is_chosen.size());
  KeyIndex pages(3);
  std::vector<std::pair<u64, std::size_t>> heat;  // samples and the index in `pages`
  u64 all_samples = 0;
  for (std::size_t index = 0; index < index_.size(); ++index) {
    if (!is_chosen[index_.key(index)[0]]) continue;
    const std::size_t page = pages.index_of(key_of_page(index_.key(index)).data());
    if (page == heat.size()) heat.emplace_back(0, page);
    heat[page].first += samples_[index];
    all_samples += samples_[index];
  }
  constexpr u64 hot_ratio = 8;
  const u64 least_hot = hot_ratio * (all_samples / heat.size() + 1);
  std::erase_if(heat, [least_hot](const auto& page) { return page.first < least_hot; });
  std::ranges::sort(heat, std::greater());
  heat.resize(std::min<std::size_t>(heat.size(), most_entries_ / 16 / (page_key_size / unit_)));
  for (const auto& hot : heat) {
    const std::span<const u64> key = pages.key(hot.second);
    if (hot_pages_.index_of(key.data()) == hot_thinning_.size())
      hot_thinning_.push_back(thinning_[key[0]]);
  }

  for (std::size_t group = 0; group < is_chosen.size(); ++group) {
    if (is_chosen[group]) ++thinning_[group];
  }
  KeyIndex kept(3);
  for (std::size_t index = 0; index < index_.size(); ++index) {
    if (thinning_of(index_.key(index)))
      samples_[kept.index_of(index_.key(index).data())] = samples_[index];
  }
  index_ = std::move(kept);
  samples_.resize(index_.size());
}

std::vector<std::vector<AddressCount>> AddressCounter::counts_of(
    std::span<const u32> groups) const {
  return index_.gather_with<AddressCount>(groups, [this](std::size_t index) {
    const std::span<const u64> key = index_.key(index);
    return AddressCount{key[1], key[2], samples_[index], thinning_of(key).value()};
  });
}

}  // namespace addrtop
