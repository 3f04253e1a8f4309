#pragma once

#include "analysis/diff_names.h"
#include "analysis/report.h"
#include "model/name_pool.h"

namespace addrtop {

// A row on one side, as the mean of that side's runs; all zero if none has a sample of it.
struct DiffSide {
  u64 samples = 0;
  u64 weight = 0;
  double share = 0;
  double measure = 0;          // its weight, or its weighted latency when sorted by that
  std::vector<double> runs{};  // the measure in each run

  // The standard deviation of the runs over their mean; nothing for one run, or a mean of 0.
  [[nodiscard]] std::optional<double> variation() const;
};

struct DiffRow {
  std::vector<Cell> cells;
  DiffSide before{};
  DiffSide after{};
  double change = 0;  // of the measure where the runs are comparable, else of the share
  std::optional<double> p_value{};  // adjusted for the number of rows; none if names rule it out
  bool is_significant = false;
  bool may_have_moved = false;  // to or from another line of its source file, by a rebuild
  // Where the rows have details: the parts that have a member, the largest change first. The cells
  // of each are its type and its member.
  std::vector<DiffRow> members{};
  bool has_named_object = false;
};

// What is kept of a run beside its rows.
struct DiffRun {
  std::string path;
  RunInfo info;
  Outcome outcome;
  Tally whole;
  NameSources names;
};

struct DiffRequest {
  std::size_t top = 0;  // 0 is all rows
  // The fraction by which two single runs may differ without a change; by default, as the source
  // suggests.
  std::optional<double> noise{};
  std::optional<double> most_growth{};  // as a share of the old whole
};

struct Diff {
  // The first run of each side stands for it in all but the figures.
  const Report& before;
  const Report& after;
  std::span<const DiffRun> runs_before;
  std::span<const DiffRun> runs_after;
  std::string incomparable_because{};  // empty if a weight means the same in both
  std::string unjudged_because{};      // empty unless nothing may be called significant
  double noise = 0;
  DiffRow whole{};
  std::vector<DiffRow> rows{};  // the largest changes first
  std::size_t row_count = 0;    // before --top
  // What grew by more than the request allows, significantly or not. The whole has no cells.
  std::vector<DiffRow> grown{};

  [[nodiscard]] bool is_comparable() const { return incomparable_because.empty(); }
  [[nodiscard]] bool has_several_runs() const { return runs_before.size() + runs_after.size() > 2; }
};

// Why a weight does not mean the same in two runs; empty if it does.
std::string why_incomparable(const RunInfo& one, const RunInfo& other);

// Joins the whole rankings of several runs, which have the same keys, by their values.
class DiffMaker {
 public:
  // Add all old runs before the new ones. Nothing of `report` is needed afterwards.
  void add(bool is_new, const std::string& path, const Report& report, NameSources names);
  // Takes the first report of each side. The result lives as long as those and this object.
  Diff diff(const Report& before, const Report& after, const DiffRequest& request);

 private:
  // A row, or a member of one, in one run.
  struct Part {
    std::vector<Cell> cells;
    u64 samples = 0;
    u64 weight = 0;
    double measure = 0;
    double grain = 0;  // what one sample adds to the measure, where the heavy ones count more
    bool has_named_object = false;
    std::vector<Part> members{};
  };
  class Joiner;

  std::string_view kept(std::string_view text) { return texts_.text(texts_.intern(text)); }

  NamePool texts_;
  std::vector<DiffRun> runs_;
  std::vector<std::vector<Part>> rows_;  // by run
  std::vector<Part> wholes_;             // likewise
  std::size_t old_runs_ = 0;
};

}  // namespace addrtop
