#pragma once

#include "analysis/report.h"

namespace addrtop {

// How much memory the samples of a row have reached. The ranks of a job have no memory in common,
// so theirs can be added one after the other, without keeping any address.
class RowReach {
 public:
  // Adds the counts of address spaces that no earlier call had.
  void add(std::vector<AddressCount> counts, u64 unit);

  // Nothing if no sample had an address.
  [[nodiscard]] std::optional<LineSpread> lines() const;
  // Nothing if the samples are too few.
  [[nodiscard]] std::optional<Footprint> footprint(CountedAs counted) const {
    return AccessSpread(repeats_, counted).footprint();
  }

 private:
  RepeatCounts repeats_;
  u64 lines_ = 0;
  u64 samples_ = 0;
  std::array<u64, 8> hottest_{};  // the samples of the few hottest lines
};

}  // namespace addrtop
