#include "analysis/pages/scatter_finder.h"

#include <sys/mman.h>

#include <map>

#include "analysis/pages/allocator.h"
#include "bpf/data_source.h"
#include "sources/source.h"

namespace addrtop {
namespace {

constexpr std::size_t most_scattered_pages = std::size_t{1} << 16;
// The second-level TLBs of current servers have about this many entries.
constexpr u64 tlb_entries = 2048;
// An area's object is a vote among so few of its samples, which spares most of them a look-up.
constexpr u64 samples_per_vote = 16;
// An area with less than this of its run is not measured.
constexpr double least_area_share = 0.002;

}  // namespace

ScatterFinder::ScatterFinder(const ProcessTable& table)
    : table_(table), pages_(page_key_size, most_scattered_pages, nullptr) {}

// A job may have thousands of runs, so each one's pages are summed up when the next begins.
void ScatterFinder::begin(const RunInfo& info, u32 run) {
  std::ranges::copy(wide_areas(), std::back_inserter(of_earlier_runs_));
  whole_ = {};
  area_index_ = object_index_ = KeyIndex(2);
  areas_.clear();
  object_samples_.clear();
  pages_ = AddressCounter(page_key_size, most_scattered_pages, nullptr);
  tells_accesses_ = !info.aggregated && source_of(info).measure != Measure::faults;
  small_page_ = std::max(info.host.page_size, page_key_size);
  pages_.begin(info, run);
}

void ScatterFinder::add(SampleBatch batch, std::span<const u32> processes) {
  if (!tells_accesses_) return;
  batch_areas_.resize(batch.size());
  for (std::size_t i = 0; i < batch.size(); ++i) {
    whole_.add(*batch[i]);
    batch_areas_[i] = add_to_area(*batch[i], processes[i]);
  }
  pages_.add(batch, batch_areas_);
}

u32 ScatterFinder::add_to_area(const Sample& sample, u32 process) {
  const bool is_on_small_page = sample.page_shift != 0 && sample.page_shift < 64 &&
                                u64{1} << sample.page_shift <= small_page_;
  const u32 tlb = has(sample, AT_HAS_DATA_SRC) ? at_tlb_of(sample.data_src) : 0;
  const bool hit_tlb = (tlb & (AT_TLB_HIT | AT_TLB_MISS | AT_TLB_WALK)) == AT_TLB_HIT;
  if (!sweeps_.is_scattered(sample) || !is_on_small_page || hit_tlb ||
      is_kernel_address(sample.addr))
    return AddressCounter::no_group;
  const std::optional<u32> mapping = table_.name(Field::mapping, sample);
  if (!mapping) return AddressCounter::no_group;

  const std::size_t number = area_index_.index_of(std::array<u64, 2>{process, *mapping}.data());
  if (number == areas_.size())
    areas_.push_back({backing_of(sample, table_.names().text(*mapping)), {}, small_page_});
  Area& area = areas_[number];
  area.tally.add(sample);
  if (area.tally.samples >= (area.named + 1) * samples_per_vote) {
    if (!area.allocator) area.allocator = allocator_of(sample.pid, table_);
    ++area.named;
    const u64 object = table_.name(Field::object, sample).value_or(*mapping);
    const std::size_t vote = object_index_.index_of(std::array<u64, 2>{number, object}.data());
    object_samples_.resize(object_index_.size());
    ++object_samples_[vote];
  }
  return static_cast<u32>(number);
}

Backing ScatterFinder::backing_of(const Sample& sample, std::string_view mapping_name) const {
  const Mapping* mapping = table_.mapping_at(sample.pid, sample.addr);
  if (mapping_name.starts_with("[stack")) return Backing::stack;
  if (mapping == nullptr || !mapping_name.starts_with('/')) return Backing::heap;
  // A .bss is anonymous to the kernel, and has the name of its binary.
  if (mapping->inode == 0) return Backing::variable;
  const bool is_in_memory = std::ranges::any_of(
      std::array{"/dev/zero", "/dev/shm/", "/SYSV", "/memfd:"},
      [mapping_name](std::string_view start) { return mapping_name.starts_with(start); });
  return is_in_memory && (mapping->map_flags & MAP_SHARED) != 0 ? Backing::shared : Backing::file;
}

// The object that has most of the area's votes, or else its mapping.
std::string_view ScatterFinder::object_of(u32 area) const {
  u64 name = area_index_.key(area)[1];
  for (std::size_t vote = 0; vote < object_samples_.size(); ++vote) {
    const std::span<const u64> key = object_index_.key(vote);
    if (key[0] == area && 2 * object_samples_[vote] > areas_[area].named) name = key[1];
  }
  return table_.names().text(name);
}

std::vector<ScatterFinder::WideArea> ScatterFinder::wide_areas() const {
  std::vector<u32> chosen;
  for (u32 area = 0; area < areas_.size(); ++area) {
    const auto has_share = [&](SortBy sort) {
      return share_of(areas_[area].tally.measure(sort), whole_.measure(sort)) >= least_area_share;
    };
    if (has_share(SortBy::samples) || has_share(SortBy::latency)) chosen.push_back(area);
  }
  std::vector<std::vector<AddressCount>> counts = pages_.counts_of(chosen);
  std::vector<WideArea> wide;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const Area& area = areas_[chosen[i]];
    const AccessSpread spread(std::move(counts[i]), {});
    const u64 reach = tlb_entries * area.page_size;
    if (!spread.footprint() || spread.footprint()->pages.low <= reach) continue;
    ScatteredMemory memory{
        {}, object_of(chosen[i]), area.backing, area.allocator.value_or(Allocator::unknown)};
    memory.footprint = spread.footprint()->pages.bytes;
    memory.share = 1 - spread.share_within(reach);
    wide.push_back({static_cast<u32>(area_index_.key(chosen[i])[0]), memory, area.tally});
  }
  return wide;
}

std::vector<ScatteredMemory> ScatterFinder::findings(std::span<const StudiedProcess> processes,
                                                     SortBy sort, double whole) const {
  std::vector<WideArea> areas = of_earlier_runs_;
  std::ranges::copy(wide_areas(), std::back_inserter(areas));
  std::map<std::pair<std::string_view, std::string_view>, ScatteredMemory> by_names;
  for (auto& [number, found, tally] : areas) {
    const StudiedProcess& process = processes[number];
    found.process = process.name;
    found.refuses_huge_pages = process.last && process.last->usage.refuses_huge_pages;
    found.share *= share_of(tally.measure(sort), whole);
    const auto [sum, is_new] = by_names.try_emplace({found.process, found.object}, found);
    sum->second.footprint = std::max(sum->second.footprint, found.footprint);
    if (!is_new) sum->second.share += found.share;
  }
  std::vector<ScatteredMemory> all;
  for (const auto& entry : by_names) all.push_back(entry.second);
  return all;
}

}  // namespace addrtop
