#pragma once

#include "analysis/report.h"

namespace addrtop {

// How much memory the samples of a row have reached. The ranks of a job have no memory in common,
// so theirs can be measured in parts and added up, without keeping any address.
class RowReach {
 public:
  // Adds a part whose memory is in no other.
  void add(std::vector<AddressCount> counts, CountedAs counted);

  // Nothing if no sample had an address.
  [[nodiscard]] const std::optional<LineSpread>& lines() const { return lines_; }
  // Nothing if the samples are too few.
  [[nodiscard]] std::optional<Footprint> footprint() const;

 private:
  std::optional<LineSpread> lines_;
  std::optional<Footprint> footprint_;  // of the parts that have one
  u64 samples_ = 0;
  u64 samples_in_footprint_ = 0;
};

}  // namespace addrtop
