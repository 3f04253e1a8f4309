#pragma once

#include "analysis/report.h"

namespace addrtop {

// A row in one of the two runs; all zero if that run has no sample of it.
struct DiffSide {
  u64 samples = 0;
  u64 weight = 0;
  double share = 0;
  double measure = 0;  // its weight, or its weighted latency when sorted by that
};

struct DiffRow {
  std::vector<Cell> cells;
  DiffSide before{};
  DiffSide after{};
  double change = 0;  // of the measure where the runs are comparable, else of the share
  bool is_significant = false;
  // Where the rows have details: the parts that have a member, the largest change first. The cells
  // of each are its type and its member.
  std::vector<DiffRow> members{};
  bool has_named_object = false;
};

struct Diff {
  const Report& before;
  const Report& after;
  std::string incomparable_because;  // empty if a weight means the same in both
  std::vector<DiffRow> rows;         // the largest changes first
  std::size_t row_count = 0;         // before --top

  [[nodiscard]] bool is_comparable() const { return incomparable_because.empty(); }
};

// Joins two whole rankings with the same keys by their values. A `top` of 0 is all rows.
Diff diff_of(const Report& before, const Report& after, std::size_t top);

}  // namespace addrtop
