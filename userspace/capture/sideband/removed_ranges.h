#pragma once

#include <algorithm>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// A set of addresses that were unmapped. It may leave some out, but never has others.
class RemovedRanges {
 public:
  void clear() { ranges_.clear(); }

  [[nodiscard]] bool covers(u64 start, u64 end) const {
    const auto range = std::ranges::lower_bound(ranges_, end, {}, &Range::end);
    return range != ranges_.end() && range->start <= start;
  }

  void add(u64 start, u64 end) {
    const auto first = std::ranges::lower_bound(ranges_, start, {}, &Range::end);
    const auto last = std::ranges::upper_bound(ranges_, end, {}, &Range::start);
    if (first < last) {
      *first = {std::min(start, first->start), std::max(end, std::prev(last)->end)};
      ranges_.erase(std::next(first), last);
    } else if (ranges_.size() < most_ranges) {
      ranges_.insert(first, {start, end});
    } else {
      ranges_.assign(1, {start, end});
    }
  }

 private:
  // An insertion moves the ranges after it, so a large set starts afresh.
  static constexpr std::size_t most_ranges = 1024;

  struct Range {
    u64 start;
    u64 end;
  };

  std::vector<Range> ranges_;  // sorted; no two touch
};

}  // namespace addrtop
