#include "analysis/diff.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "analysis/significance.h"
#include "sources/source.h"

namespace addrtop {
namespace {

using DiffKey = std::vector<std::tuple<Cell::Kind, u64, std::string_view>>;

DiffKey diff_key_of(std::span<const Cell> cells) {
  DiffKey key;
  for (const Cell& cell : cells) key.emplace_back(cell.kind, cell.number, cell.text);
  return key;
}

// A sum of latencies that rests on a few slow samples is as uncertain as a count of those few.
double grain_of(double measure, u64 samples, SortBy sort,
                const std::optional<LatencySummary>& latency) {
  if (samples == 0) return 0;
  const double mean = measure / static_cast<double>(samples);
  if (sort != SortBy::latency || !latency || latency->sum == 0) return mean;
  const auto sum = static_cast<double>(latency->sum);
  const auto max = static_cast<double>(latency->max);
  const double squares =
      max * max + std::max(0.0, sum - max) * std::min(max, static_cast<double>(latency->p99));
  return std::max(mean, measure * squares / (sum * sum));
}

double grain_of(const Tally& tally, SortBy sort) {
  const u64 max = tally.latency_max;
  return grain_of(tally.measure(sort), tally.samples, sort,
                  LatencySummary{tally.latency_sum, max, max, max});
}

// Neighbours on a host change what the same work costs, but hardly how many pages it touches.
double usual_noise(std::span<const DiffRun> runs, SortBy sort) {
  const auto has_every_fault = [](const DiffRun& run) {
    return source_of(run.info).measure == Measure::faults && run.whole.weight == run.whole.samples;
  };
  if (sort == SortBy::latency) return 1;
  return std::ranges::all_of(runs, has_every_fault) ? 0.1 : 0.5;
}

std::string why_unjudged(std::span<const DiffRun> side, std::span<const DiffRun> others) {
  constexpr u64 samples_for_each_lost = 20;
  for (const DiffRun& run : side) {
    for (const DiffRun& other : others) {
      if (const std::string why = why_names_differ(run.names, other.names); !why.empty())
        return fmt::format("{} {}", run.path, why);
    }
    if (!run.outcome.complete) return run.path + " is cut short or damaged";
    const Totals& totals = run.outcome.totals;
    if (totals.lost > totals.seen() / samples_for_each_lost)
      return run.path + " has lost over 5% of its samples";
  }
  return {};
}

void rank_by_change(std::vector<DiffRow>& rows) {
  std::ranges::stable_sort(rows, std::greater(),
                           [](const DiffRow& row) { return std::abs(row.change); });
}

// Gives each row its verdict. Before that, its p-value is as if it were the only one.
void judge_together(std::span<DiffRow* const> rows) {
  std::vector<double> p_values;
  std::vector<double> sizes;
  for (const DiffRow* row : rows) {
    p_values.push_back(row->p_value.value_or(1));
    sizes.push_back(row->before.measure + row->after.measure);
  }
  const std::vector<double> adjusted = adjusted_for_many(p_values, sizes);
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (!rows[index]->p_value) continue;
    rows[index]->p_value = adjusted[index];
    rows[index]->is_significant = adjusted[index] < significance_level;
  }
}

// An edit moves lines, so what one line of a file has lost, another may have gained.
void mark_moved_lines(std::vector<DiffRow>& rows, const ShiftingNames& names, NamePool& texts) {
  std::map<DiffKey, std::vector<DiffRow*>> files;
  for (DiffRow& row : rows) {
    std::vector<Cell> cells = row.cells;
    bool has_line = false;
    for (Cell& cell : cells) {
      const std::string file = names.without_line(cell.text);
      if (file.empty()) continue;
      cell.text = texts.text(texts.intern(file));
      has_line = true;
    }
    if (has_line) files[diff_key_of(cells)].push_back(&row);
  }
  for (const auto& [file, lines] : files) {
    double gained = 0;
    double lost = 0;
    for (const DiffRow* line : lines) (line->change > 0 ? gained : lost) += std::abs(line->change);
    for (DiffRow* line : lines) {
      if (line->change == 0 || std::abs(line->change) > 2 * (line->change > 0 ? lost : gained))
        continue;
      line->may_have_moved = true;
      line->p_value.reset();
      for (DiffRow& member : line->members) member.p_value.reset();
    }
  }
}

std::vector<DiffRow> grown_rows(const Diff& diff, double most_growth) {
  const double limit = most_growth * diff.whole.before.measure;
  const bool has_whole_grown = diff.whole.change > limit;
  std::vector<DiffRow> grown;
  if (has_whole_grown) grown.push_back(diff.whole);
  for (const DiffRow& row : diff.rows) {
    // A row that is new while the whole has not grown is most likely an old one renamed.
    if (row.change > limit && (has_whole_grown || row.before.measure > 0)) grown.push_back(row);
  }
  return grown;
}

}  // namespace

std::optional<double> DiffSide::variation() const {
  if (runs.size() < 2 || measure <= 0) return {};
  double squares = 0;
  for (const double run : runs) squares += (run - measure) * (run - measure);
  return std::sqrt(squares / static_cast<double>(runs.size() - 1)) / measure;
}

std::string why_incomparable(const RunInfo& one, const RunInfo& other) {
  if (&source_of(one) != &source_of(other)) return "their sources differ";
  if (!measures_time(one) && one.events != other.events) return "their events differ";
  if (one.filters != other.filters || one.hardware_filter != other.hardware_filter)
    return "their filters differ";
  if (one.is_user_mode_only != other.is_user_mode_only) return "only one has sampled the kernel";
  return {};
}

// Turns the parts that the runs have of one row into its figures and its p-value.
class DiffMaker::Joiner {
 public:
  // For each run, its parts that have the row's key.
  using Parts = std::vector<std::vector<const Part*>>;

  Joiner(DiffMaker& maker, const Diff& diff, const ShiftingNames& names)
      : maker_(maker), diff_(diff), names_(names) {
    for (const DiffRun& run : maker.runs_) {
      const double whole = run.whole.measure(diff.before.sort);
      const double scale = diff.is_comparable() ? 1 : share_of(1, whole);
      const double period =
          share_of(static_cast<double>(run.whole.weight), static_cast<double>(run.whole.samples));
      scales_.push_back({whole, scale, period});
      longest_period_ = std::max(longest_period_, period);
      // Not every name that is asked for is one of the missing binary's kind, hence the margin.
      unnamed_ = std::max(unnamed_, 3 * run.names.unnamed_share() * whole * scale);
    }
  }

  std::vector<DiffRow> join(const Parts& all) {
    std::map<DiffKey, std::pair<std::vector<Cell>, Parts>> joined;
    for (std::size_t run = 0; run < all.size(); ++run) {
      for (const Part* part : all[run]) {
        std::vector<Cell> cells = part->cells;
        for (Cell& cell : cells) {
          if (cell.kind == Cell::Kind::text) cell.text = maker_.kept(names_.steady(cell.text));
        }
        auto& [row_cells, parts] = joined[diff_key_of(cells)];
        row_cells = std::move(cells);
        parts.resize(all.size());
        parts[run].push_back(part);
      }
    }
    std::vector<DiffRow> rows;
    for (auto& [key, row] : joined) rows.push_back(row_of(std::move(row.first), row.second));
    rank_by_change(rows);
    return rows;
  }

  DiffRow row_of(std::vector<Cell> cells, const Parts& parts) {
    DiffRow row{std::move(cells)};
    std::vector<Part> sums(parts.size());
    Parts members(parts.size());
    for (std::size_t run = 0; run < parts.size(); ++run) {
      for (const Part* part : parts[run]) {
        sums[run].samples += part->samples;
        sums[run].weight += part->weight;
        sums[run].measure += part->measure;
        sums[run].grain = std::max(sums[run].grain, part->grain);
        row.has_named_object = part->has_named_object;
        for (const Part& member : part->members) members[run].push_back(&member);
      }
    }
    row.members = join(members);
    row.before = side_of(sums, 0, maker_.old_runs_);
    row.after = side_of(sums, maker_.old_runs_, sums.size());
    row.change = diff_.is_comparable() ? row.after.measure - row.before.measure
                                       : row.after.share - row.before.share;
    if (diff_.unjudged_because.empty() && std::abs(row.change) >= unnamed_)
      row.p_value = p_value_of(sums);
    return row;
  }

 private:
  struct RunScale {
    double whole;
    double scale;   // turns a measure into what is compared
    double period;  // the mean of all samples; 0 without any
  };

  [[nodiscard]] DiffSide side_of(std::span<const Part> sums, std::size_t first,
                                 std::size_t end) const {
    DiffSide side;
    for (std::size_t run = first; run < end; ++run) {
      side.samples += sums[run].samples;
      side.weight += sums[run].weight;
      side.share += share_of(sums[run].measure, scales_[run].whole);
      side.measure += sums[run].measure;
      side.runs.push_back(sums[run].measure);
    }
    const std::size_t count = end - first;
    for (u64* sum : {&side.samples, &side.weight}) *sum = (*sum + count / 2) / count;
    for (double* sum : {&side.share, &side.measure}) *sum /= static_cast<double>(count);
    return side;
  }

  // If nothing has changed, a heavy sample in one run could as well have fallen in another. So all
  // runs get the coarsest grain, each at its own rate of sampling.
  [[nodiscard]] double p_value_of(std::span<const Part> sums) const {
    double periods = 0;
    for (std::size_t run = 0; run < sums.size(); ++run)
      periods = std::max(periods, share_of(sums[run].grain, scales_[run].period));
    std::vector<SampledAmount> amounts;
    for (std::size_t run = 0; run < sums.size(); ++run) {
      const auto [whole, scale, period] = scales_[run];
      const double grain = periods * (period > 0 ? period : longest_period_) * scale;
      if (grain <= 0) return 1;
      amounts.push_back({sums[run].measure * scale, grain});
    }
    const std::span all(amounts);
    return p_value_of_change(all.first(maker_.old_runs_), all.subspan(maker_.old_runs_),
                             diff_.noise);
  }

  DiffMaker& maker_;
  const Diff& diff_;
  const ShiftingNames& names_;
  std::vector<RunScale> scales_;
  double longest_period_ = 0;
  double unnamed_ = 0;  // a smaller change may be nothing but missing names
};

void DiffMaker::add(bool is_new, const std::string& path, const Report& report, NameSources names) {
  runs_.push_back({path, report.info, report.outcome, report.whole, std::move(names)});
  if (!is_new) ++old_runs_;
  const SortBy sort = report.sort;
  std::vector<Part>& parts = rows_.emplace_back();
  for (const ReportRow& row : report.ranking.rows) {
    Part& part = parts.emplace_back(Part{row.cells, row.samples, row.weight, row.measure,
                                         grain_of(row.measure, row.samples, sort, row.latency),
                                         row.has_named_object()});
    for (Cell& cell : part.cells) cell.text = kept(cell.text);
    for (const MemberRow& member : row.members) {
      const Accessed& accessed = member.hottest.accessed;
      if (accessed.member.empty()) continue;
      part.members.push_back({{text_cell(kept(accessed.type)), text_cell(kept(accessed.member))},
                              member.tally.samples,
                              member.tally.weight,
                              member.tally.measure(sort),
                              grain_of(member.tally, sort)});
    }
  }
  const Tally& whole = report.whole;
  wholes_.push_back({{},
                     whole.samples,
                     whole.weight,
                     whole.measure(sort),
                     grain_of(whole.measure(sort), whole.samples, sort, report.latency)});
}

Diff DiffMaker::diff(const Report& before, const Report& after, const DiffRequest& request) {
  Diff diff{before, after, std::span(runs_).first(old_runs_), std::span(runs_).subspan(old_runs_)};
  diff.incomparable_because = why_incomparable(before.info, after.info);
  diff.unjudged_because = why_unjudged(diff.runs_before, diff.runs_after);
  if (diff.unjudged_because.empty())
    diff.unjudged_because = why_unjudged(diff.runs_after, diff.runs_before);
  diff.noise = request.noise.value_or(usual_noise(runs_, before.sort));

  ShiftingNames names;
  Joiner::Parts rows(runs_.size());
  Joiner::Parts wholes;
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    names.add(runs_[run].names);
    for (const Part& part : rows_[run]) rows[run].push_back(&part);
    wholes.push_back({&wholes_[run]});
  }
  Joiner joiner(*this, diff, names);
  diff.whole = joiner.row_of({}, wholes);
  diff.rows = joiner.join(rows);
  mark_moved_lines(diff.rows, names, texts_);

  std::vector<DiffRow*> all_rows;
  std::vector<DiffRow*> all_members;
  for (DiffRow& row : diff.rows) {
    all_rows.push_back(&row);
    for (DiffRow& member : row.members) all_members.push_back(&member);
  }
  judge_together(std::array{&diff.whole});
  judge_together(all_rows);
  judge_together(all_members);

  if (request.most_growth) diff.grown = grown_rows(diff, *request.most_growth);
  diff.row_count = diff.rows.size();
  keep_first(diff.rows, request.top);
  return diff;
}

}  // namespace addrtop
