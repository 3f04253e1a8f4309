#pragma once

#include <algorithm>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// Address ranges that are added, then sorted, then searched. They may overlap.
template <typename Value>
class SortedRanges {
 public:
  struct Range {
    u64 start;
    u64 end;
    Value value;
    u64 reach = 0;  // the highest end up to here
  };

  void add(u64 start, u64 end, Value value) {
    if (start < end) ranges_.push_back({start, end, std::move(value)});
  }

  // Of ranges with one start, find() gives the one whose value `merit` rates highest.
  template <typename Merit>
  void sort(Merit merit) {
    std::ranges::sort(ranges_, [&merit](const Range& left, const Range& right) {
      if (left.start != right.start) return left.start < right.start;
      return merit(left.value) < merit(right.value);
    });
    u64 reach = 0;
    for (Range& range : ranges_) range.reach = reach = std::max(reach, range.end);
  }
  void sort() {
    sort([](const Value& /*value*/) { return 0; });
  }

  // The range around the address that starts last; null if there is none.
  Range* find(u64 address) {
    auto next = std::ranges::upper_bound(ranges_, address, {}, &Range::start);
    while (next != ranges_.begin() && (--next)->reach > address) {
      if (next->end > address) return &*next;
    }
    return nullptr;
  }

  [[nodiscard]] const std::vector<Range>& all() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

}  // namespace addrtop
