#pragma once

#include <memory>
#include <tuple>

#include "analysis/branch_end.h"
#include "analysis/field_value.h"
#include "analysis/pages/footprint.h"
#include "analysis/report_request.h"
#include "sources/source.h"

namespace addrtop {

// The parts of a report. An empty text is unknown.

// A `top` of 0 keeps all.
template <typename Row>
void keep_first(std::vector<Row>& rows, std::size_t top) {
  if (top != 0 && top < rows.size()) rows.resize(top);
}

// The values of the keys `type`, `member` and `untyped`.
struct Accessed {
  std::string_view type{};
  std::string_view member{};
  std::optional<Untyped> untyped{};

  auto operator<=>(const Accessed&) const = default;
};

struct CodePlace {
  std::optional<u64> pid;  // none in the kernel
  u64 ip = 0;
  std::string_view function{};
  std::string_view srcline{};
  std::string_view binary{};
  u64 file_offset = 0;  // in the binary
  u32 run = 0;
  Accessed accessed{};

  // Equal for one instruction, in whichever process.
  [[nodiscard]] auto key() const {
    return binary.empty() ? std::tuple{binary, ip, function, pid, run}
                          : std::tuple{binary, file_offset, function, std::optional<u64>(), 0U};
  }
};

struct InstructionRow {
  CodePlace place;
  u32 recovery = 0;  // an at_recovery
  bool has_named_object = false;
  Tally tally{};
  double share = 0;
};

// The part of a row that has one member, or one reason for having none.
struct MemberRow {
  CodePlace hottest;  // its `accessed` is that of the whole part
  Tally tally{};
  double share = 0;  // of the row
};

enum class Spread { unknown, few, wide };

// The cache lines that a row's samples fell on.
struct LineSpread {
  u64 lines = 0;
  Spread spread = Spread::unknown;
};

// How a row's measure differs between the ranks of a job. A rank without the row counts as 0.
struct RankSpread {
  double least = 0;
  double mean = 0;
  double most = 0;
  u64 rank_of_least = 0;  // the lowest of those that tie, as is the next
  u64 rank_of_most = 0;

  [[nodiscard]] bool has_low_outlier() const { return mean - least > most - mean; }
  // The rank that is furthest from the mean; none if all are equal.
  [[nodiscard]] std::optional<u64> outlier() const {
    if (least == most) return {};
    return has_low_outlier() ? rank_of_least : rank_of_most;
  }
};

// The ranks that a report compares, and the spread of all their samples.
struct ComparedRanks {
  u64 count = 0;
  RankSpread whole;
};

struct ReportRow {
  std::vector<Cell> cells;
  u64 samples = 0;
  u64 weight = 0;
  double share = 0;  // of all kept samples' weight, or of their latency when sorted by that
  std::optional<LatencySummary> latency;
  double measure = 0;                  // what the share is of
  std::string_view process_name{};     // the last one of the row's pid
  std::string_view input{};            // see ReportTable::has_inputs
  std::vector<InstructionRow> code{};  // the hottest first, with shares of this row
  std::vector<MemberRow> members{};    // likewise, and they add up to the row's samples with an ip
  std::optional<LineSpread> lines{};   // none without addresses
  std::vector<BucketCount> histogram{};  // only for levels and kinds of fault
  std::optional<Footprint> footprint{};  // none with too few samples
  std::string_view fits{};               // see cache_that_fits()
  RankSpread over_ranks{};               // see ReportTable::has_rank_spreads

  // Whether the object is a variable or a named range, and so needs no member beside it.
  [[nodiscard]] bool has_named_object() const { return !code.empty() && code[0].has_named_object; }
  // Null if no part has a member.
  [[nodiscard]] const MemberRow* hottest_member() const {
    const auto found = std::ranges::find_if(
        members, [](const MemberRow& part) { return !part.hottest.accessed.member.empty(); });
    return found != members.end() ? &*found : nullptr;
  }
};

struct ReportTable {
  Fields columns;
  std::vector<ReportRow> rows;
  bool has_inputs = false;        // the keys mean something only within one of several files
  bool has_details = false;       // `code`, `members` and `lines`
  bool has_footprints = false;    // the keys leave the page open
  bool has_rank_spreads = false;  // the rows add up several ranks of a job
};

struct BranchRow {
  std::optional<u64> pid;
  BranchEnd from{};
  BranchEnd to{};
  u64 count = 0;
  u64 weight = 0;
  double share = 0;
  std::optional<u64> mispredicted{};
  std::optional<u64> cycles{};  // their sum
  u64 timed = 0;                // how many of them have cycles
};

struct KernelRow {
  std::string_view function;
  std::string_view caller;  // in user code
  Tally tally{};
};

// Where the time of timer samples went. An aggregated file may not tell some of it.
struct TimeReport {
  Tally all;
  std::optional<Tally> user;
  std::optional<Tally> kernel;
  std::optional<Tally> with_address;
  std::optional<Tally> without_address;
  std::optional<Tally> less_certain;
  std::vector<std::pair<u32, Tally>> reasons;  // for having no address, by at_recovery
  std::vector<InstructionRow> unaddressed;     // in user code
  std::vector<KernelRow> kernel_functions;

  [[nodiscard]] double share(const Tally& part) const {
    return share_of(part.measure(SortBy::samples), all.measure(SortBy::samples));
  }
};

// The parts that studies add.
struct SharingReport;
struct LayoutReport;
struct Annotation;
struct WorkingSetReport;
struct NumaReport;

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
  std::optional<ComparedRanks> ranks{};
  ReportRequest::Subject subject = ReportRequest::Subject::keys;
  std::vector<std::string_view> programs{};  // for a page's title; see ProgramRanking
  // A part is null if it was not looked for, or if the samples cannot tell.
  std::shared_ptr<const SharingReport> sharing{};
  std::shared_ptr<const LayoutReport> layouts{};
  std::shared_ptr<const Annotation> annotation{};
  std::shared_ptr<const WorkingSetReport> working_set{};
  std::shared_ptr<const NumaReport> numa{};
};

// Whether the samples' periods are ns of CPU time.
inline bool measures_time(const RunInfo& info) { return source_of(info).measure == Measure::time; }

}  // namespace addrtop
