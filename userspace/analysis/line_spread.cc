#include "analysis/line_spread.h"

#include <numeric>

namespace addrtop {
namespace {

constexpr std::size_t few_lines = 8;
constexpr u64 samples_to_tell_spread = 20;

// Any eight samples fit on eight lines, so a line's first sample is no evidence that it is hot.
Spread spread_of(std::vector<u64>& counts) {
  const u64 samples = std::accumulate(counts.begin(), counts.end(), u64{0});
  if (samples < samples_to_tell_spread) return Spread::unknown;
  const auto end = counts.begin() + static_cast<std::ptrdiff_t>(std::min(few_lines, counts.size()));
  std::ranges::partial_sort(counts, end, std::greater());
  u64 repeats = 0;
  for (auto count = counts.begin(); count != end; ++count) repeats += *count - 1;
  return 2 * repeats >= samples ? Spread::few : Spread::wide;
}

}  // namespace

void LineCounter::add(u32 group, u32 run, const Sample& sample) {
  if (!has(sample, AT_HAS_ADDR)) return;
  const u64 pid = is_kernel_address(sample.addr) ? kernel_pid : sample.pid;
  const std::array<u64, 3> key{group, u64{run} << 32 | pid, sample.addr & -line_size_};
  const std::size_t index = index_.index_of(key.data());
  if (index == counts_.size()) counts_.push_back(0);
  counts_[index] += count_of(sample);
}

std::vector<std::optional<LineSpread>> LineCounter::spreads(std::span<const u32> groups) const {
  std::vector<std::optional<LineSpread>> spreads;
  for (std::vector<u64>& counts : index_.gather(groups, counts_)) {
    spreads.emplace_back();
    if (!counts.empty()) spreads.back() = {counts.size(), spread_of(counts)};
  }
  return spreads;
}

}  // namespace addrtop
