#pragma once

#include "analysis/report_rows.h"
#include "sources/source.h"

namespace addrtop {

// Everything that a report shows, in any format.
struct Report {
  RunInfo info;
  Outcome outcome;
  SortBy sort = SortBy::samples;
  Tally whole;
  ReportTable ranking;
  std::size_t row_count = 0;  // before --top
  ReportTable levels;         // empty if no sample has one
  ReportTable faults;         // likewise
  std::optional<LatencySummary> latency;
  std::vector<BucketCount> histogram;
  u64 first_time = 0;
  u64 span = 0;  // ns from the first sample to the last, summed over the files
  std::optional<std::vector<BranchRow>> branches{};  // shown instead of the ranking
  std::optional<TimeReport> time{};
  std::optional<std::vector<SharingRow>> sharing{};  // none if not looked for, or unknowable
  bool ranks_sharing = false;                        // it is shown instead of the ranking
};

// Whether the samples' periods are ns of CPU time.
inline bool measures_time(const RunInfo& info) { return source_of(info).measure == Measure::time; }

}  // namespace addrtop
