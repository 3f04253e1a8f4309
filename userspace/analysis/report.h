#pragma once

#include "analysis/field_value.h"
#include "analysis/tally.h"

namespace addrtop {

enum class SortBy { samples, latency };

struct ReportRow {
  std::vector<Cell> cells;
  u64 samples = 0;
  u64 weight = 0;
  double share = 0;  // of all kept samples' weight, or of their latency when sorted by that
  std::optional<LatencySummary> latency;
  std::string_view process_name{};  // the last one of the row's pid
};

struct ReportTable {
  Fields columns;
  std::vector<ReportRow> rows;
};

struct BranchRow {
  std::optional<u64> pid;
  u64 from = 0;
  u64 to = 0;
  u64 count = 0;
  u64 weight = 0;
  double share = 0;
  std::optional<u64> mispredicted{};
  std::optional<u64> cycles{};  // their sum
  u64 timed = 0;                // how many of them have cycles
};

// Everything that a report shows, in any format.
struct Report {
  RunInfo info;
  Outcome outcome;
  SortBy sort = SortBy::samples;
  ReportTable ranking;
  std::size_t row_count = 0;  // before --top
  ReportTable levels;         // empty if no sample has one
  ReportTable faults;         // likewise
  std::optional<LatencySummary> latency;
  std::vector<BucketCount> histogram;
  u64 first_time = 0;
  std::optional<std::vector<BranchRow>> branches{};  // shown instead of the ranking
};

}  // namespace addrtop
