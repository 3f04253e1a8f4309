#include "analysis/row_reach.h"

#include <algorithm>

namespace addrtop {
namespace {

constexpr std::size_t few_lines = 8;
constexpr u64 samples_to_tell_spread = 20;

// Any eight samples fit on eight lines, so a line's first sample is no evidence that it is hot.
Spread spread_of(std::vector<u64>& counts, u64 samples) {
  if (samples < samples_to_tell_spread) return Spread::unknown;
  const auto end = counts.begin() + static_cast<std::ptrdiff_t>(std::min(few_lines, counts.size()));
  std::ranges::partial_sort(counts, end, std::greater());
  u64 repeats = 0;
  for (auto count = counts.begin(); count != end; ++count) repeats += *count - 1;
  return 2 * repeats >= samples ? Spread::few : Spread::wide;
}

void add_bytes(ByteEstimate& sum, const ByteEstimate& more) {
  sum = {sum.bytes + more.bytes, sum.low + more.low, sum.high + more.high};
}

}  // namespace

void RowReach::add(std::vector<AddressCount> counts, CountedAs counted) {
  std::vector<u64> sampled;
  u64 lines = 0;
  u64 samples = 0;
  for (const AddressCount& line : counts) {
    if (line.samples == 0) continue;
    sampled.push_back(line.samples);
    lines += u64{1} << line.thinning;
    samples += line.samples << line.thinning;
  }
  if (lines == 0) return;
  // The larger side decides how the samples are spread.
  const Spread spread = lines_ && samples < samples_ ? lines_->spread : spread_of(sampled, samples);
  lines_ = LineSpread{lines + (lines_ ? lines_->lines : 0), spread};
  samples_ += samples;

  const std::optional<Footprint> part = AccessSpread(std::move(counts), counted).footprint();
  if (!part) return;
  samples_in_footprint_ += samples;
  if (!footprint_) {
    footprint_ = part;
    return;
  }
  add_bytes(footprint_->pages, part->pages);
  if (!part->lines) footprint_->lines.reset();
  if (footprint_->lines && part->lines) add_bytes(*footprint_->lines, *part->lines);
}

// The parts with too few samples for an estimate must be so small that they hardly matter.
std::optional<Footprint> RowReach::footprint() const {
  constexpr u64 negligible_one_in = 20;
  return (samples_ - samples_in_footprint_) * negligible_one_in <= samples_ ? footprint_
                                                                            : std::nullopt;
}

}  // namespace addrtop
