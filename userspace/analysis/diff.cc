#include "analysis/diff.h"

#include <cmath>
#include <map>

#include "sources/source.h"

namespace addrtop {
namespace {

std::string why_incomparable(const RunInfo& before, const RunInfo& after) {
  if (&source_of(before) != &source_of(after)) return "their sources differ";
  if (!measures_time(before) && before.events != after.events) return "their events differ";
  if (before.filters != after.filters || before.hardware_filter != after.hardware_filter)
    return "their filters differ";
  return {};
}

// Chance moves a count of n samples by about its root.
double variance_of(double value, u64 samples) {
  return samples == 0 ? 0 : value * value / static_cast<double>(samples);
}

DiffRow& part_for(DiffRow& row, const Accessed& accessed) {
  const auto known = std::ranges::find_if(row.members, [&](const DiffRow& part) {
    return part.cells[0].text == accessed.type && part.cells[1].text == accessed.member;
  });
  if (known != row.members.end()) return *known;
  return row.members.emplace_back(DiffRow{{text_cell(accessed.type), text_cell(accessed.member)}});
}

void rank_by_change(std::vector<DiffRow>& rows, double DiffSide::*compared) {
  for (DiffRow& row : rows) {
    row.change = row.after.*compared - row.before.*compared;
    row.is_significant =
        std::abs(row.change) > 3 * std::sqrt(variance_of(row.before.*compared, row.before.samples) +
                                             variance_of(row.after.*compared, row.after.samples));
    rank_by_change(row.members, compared);
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [](const DiffRow& row) { return std::abs(row.change); });
}

}  // namespace

Diff diff_of(const Report& before, const Report& after, std::size_t top) {
  using Key = std::vector<std::tuple<Cell::Kind, u64, std::string_view>>;
  std::map<Key, DiffRow> joined;
  const auto join = [&joined](const Report& report, DiffSide DiffRow::*side) {
    for (const ReportRow& row : report.ranking.rows) {
      Key key;
      for (const Cell& cell : row.cells) key.emplace_back(cell.kind, cell.number, cell.text);
      DiffRow& both = joined[key];
      both.cells = row.cells;
      both.*side = {row.samples, row.weight, row.share, row.measure};
      both.has_named_object = row.has_named_object();
      for (const auto& [hottest, tally, share] : row.members) {
        if (hottest.accessed.member.empty()) continue;
        part_for(both, hottest.accessed).*
            side = {tally.samples, tally.weight, share * row.share, tally.measure(report.sort)};
      }
    }
  };
  join(before, &DiffRow::before);
  join(after, &DiffRow::after);

  Diff diff{before, after, why_incomparable(before.info, after.info), {}, joined.size()};
  for (auto& [key, row] : joined) diff.rows.push_back(std::move(row));
  rank_by_change(diff.rows, diff.is_comparable() ? &DiffSide::measure : &DiffSide::share);
  keep_first(diff.rows, top);
  return diff;
}

}  // namespace addrtop
