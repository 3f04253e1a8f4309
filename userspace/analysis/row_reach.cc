#include "analysis/row_reach.h"

#include <algorithm>

namespace addrtop {

void RowReach::add(std::vector<AddressCount> counts, u64 unit) {
  for (const AddressCount& line : counts) {
    if (line.samples == 0) continue;
    lines_ += u64{1} << line.thinning;
    samples_ += line.samples << line.thinning;
    u64& coolest = *std::ranges::min_element(hottest_);
    coolest = std::max(coolest, line.samples);
  }
  repeats_.add(std::move(counts), unit);
}

// Any eight samples fit on eight lines, so a line's first sample is no evidence that it is hot.
std::optional<LineSpread> RowReach::lines() const {
  constexpr u64 samples_to_tell_spread = 20;
  if (lines_ == 0) return {};
  if (samples_ < samples_to_tell_spread) return LineSpread{lines_, Spread::unknown};
  u64 repeats = 0;
  for (const u64 samples : hottest_) repeats += std::max<u64>(samples, 1) - 1;
  return LineSpread{lines_, 2 * repeats >= samples_ ? Spread::few : Spread::wide};
}

}  // namespace addrtop
