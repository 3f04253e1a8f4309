#include <cmath>

#include "model/units.h"
#include "views/diff_view.h"
#include "views/sharing_wording.h"
#include "views/summary.h"

namespace addrtop {
namespace {

bool holds_advice(std::span<const Advice> list, const Advice& wanted) {
  return std::ranges::any_of(list, [&wanted](const Advice& one) {
    return one.kind == wanted.kind && one.subject == wanted.subject;
  });
}

std::vector<Advice> advice_of_most_runs(std::span<const std::vector<Advice>> runs) {
  std::vector<Advice> common;
  for (const std::vector<Advice>& run : runs) {
    for (const Advice& one : run) {
      const auto count = std::ranges::count_if(
          runs, [&one](const std::vector<Advice>& other) { return holds_advice(other, one); });
      if (2 * count > std::ssize(runs) && !holds_advice(common, one)) common.push_back(one);
    }
  }
  return common;
}

std::string describe_variation(const DiffSide& side) {
  const auto variation = side.variation();
  return variation ? percent(*variation) : "-";
}

}  // namespace

AdviceChanges compare_advice(std::span<const std::vector<Advice>> before,
                             std::span<const std::vector<Advice>> after) {
  const std::vector<Advice> old_advice = advice_of_most_runs(before);
  const std::vector<Advice> new_advice = advice_of_most_runs(after);
  AdviceChanges changes;
  for (const Advice& one : old_advice) {
    if (!holds_advice(new_advice, one)) changes.gone.push_back(one);
  }
  for (const Advice& one : new_advice)
    (holds_advice(old_advice, one) ? changes.kept : changes.added).push_back(one);
  return changes;
}

std::string format_amount(const Diff& diff, double measure) {
  const auto whole = static_cast<u64>(std::min(std::abs(measure) + 0.5, 1e19));
  if (measure == 0) return "0";
  if (diff.before.sort == SortBy::latency)
    return format_latency(whole, diff.before.info.latency_unit);
  return measures_time(diff.before.info) ? format_time(whole) : format_count(whole);
}

std::string format_change(const Diff& diff, const DiffRow& row) {
  return fmt::format(
      "{}{}{}", row.is_significant ? "" : "~ ", row.change > 0 ? '+' : '-',
      diff.is_comparable() ? format_amount(diff, row.change) : percent(std::abs(row.change)));
}

std::vector<std::string_view> figure_headings(const Diff& diff) {
  if (!diff.is_comparable()) return {"CHANGE", "OLD SHARE", "NEW SHARE"};
  if (!diff.has_several_runs()) return {"CHANGE", "OLD", "NEW", "OLD SHARE", "NEW SHARE"};
  return {"CHANGE", "OLD", "NEW", "OLD SD", "NEW SD", "OLD SHARE", "NEW SHARE"};
}

std::vector<std::string> figures_of(const Diff& diff, const DiffRow& row) {
  std::vector<std::string> figures{format_change(diff, row)};
  const std::array sides{&row.before, &row.after};
  if (diff.is_comparable()) {
    for (const DiffSide* side : sides) figures.push_back(format_amount(diff, side->measure));
    for (const DiffSide* side : sides) {
      if (diff.has_several_runs()) figures.push_back(describe_variation(*side));
    }
  }
  for (const DiffSide* side : sides) figures.push_back(percent(side->share));
  return figures;
}

std::vector<std::string> describe_side(const Diff& diff, bool is_new) {
  const Report& report = is_new ? diff.after : diff.before;
  const std::size_t runs = (is_new ? diff.runs_after : diff.runs_before).size();
  std::vector<std::string> lines{
      fmt::format("{}: {}{}{}", is_new ? "new" : "old",
                  runs > 1 ? fmt::format("{} runs, of which the first has ", runs) : "",
                  describe_source(report.info),
                  report.info.target.empty() ? "" : ", target " + report.info.target),
      fmt::format("{}, over {}", describe_totals(report.outcome.totals), format_time(report.span))};
  const std::vector<std::string> findings = list_findings(report);
  lines.insert(lines.end(), findings.begin(), findings.end());
  if (report.sharing && findings.empty() &&
      !list_findings(is_new ? diff.before : diff.after).empty())
    lines.emplace_back("no costly sharing of a cache line");
  return lines;
}

std::vector<std::string> describe_whole(const Diff& diff) {
  std::vector<std::string> sentences;
  if (diff.is_comparable()) {
    const double before = diff.whole.before.measure;
    const double after = diff.whole.after.measure;
    const char* what = measures_time(diff.before.info) ? "CPU time (not access counts)" : "Events";
    const bool is_noise = diff.whole.change != 0 && !diff.whole.is_significant;
    sentences.push_back(fmt::format(
        "{} in {}: {} before, {} after{}{}. Amounts compare if {} runs did the same work.",
        diff.before.sort == SortBy::latency ? "Latency" : what,
        diff.has_several_runs() ? "a mean run" : "all", format_amount(diff, before),
        format_amount(diff, after),
        before > 0 ? fmt::format(" ({:+.0f}%)", 100 * (after - before) / before) : "",
        is_noise && diff.unjudged_because.empty() ? ", which may be noise" : "",
        diff.has_several_runs() ? "all" : "both"));
  } else {
    sentences.push_back(
        fmt::format("Only shares compare, since {}. A share also moves when the others do.",
                    diff.incomparable_because));
  }
  if (!diff.unjudged_because.empty())
    sentences.push_back(fmt::format("No change is judged, since {}.", diff.unjudged_because));
  return sentences;
}

std::string describe_method(const Diff& diff) {
  const auto changed =
      std::ranges::count_if(diff.rows, [](const DiffRow& row) { return row.change != 0; });
  if (changed == 0) return "No row changed.";
  std::string text =
      fmt::format("The {} largest changes of {} rows. ", changed, format_count(diff.row_count));
  if (!diff.unjudged_because.empty()) return text + "~ marks one that is not judged.";
  if (diff.has_several_runs()) {
    text += "~ marks one that the variation between the runs (SD) could explain.";
  } else {
    text += fmt::format(
        "~ marks one that may be noise: two single runs can differ by {} on top of sampling. "
        "Several runs on each side show smaller changes.",
        whole_percent(diff.noise));
  }
  if (std::ranges::any_of(diff.rows, &DiffRow::may_have_moved))
    text += " It also marks lines that an edit may have moved; functions and members stay put.";
  return text;
}

std::vector<std::string> describe_advice_changes(const AdviceChanges& advice) {
  std::vector<std::string> sentences;
  for (const Advice& one : advice.gone) {
    sentences.push_back(fmt::format("gone: {} {}, where {} was at stake", name_of(one.kind),
                                    one.subject, whole_percent(one.share)));
  }
  for (const Advice& one : advice.added) sentences.push_back("new: " + describe_advice(one));
  for (const Advice& one : advice.kept) {
    sentences.push_back(fmt::format("as before: {} {}, with {} at stake", name_of(one.kind),
                                    one.subject, whole_percent(one.share)));
  }
  return sentences;
}

std::string describe_growth(const Diff& diff, const DiffRow& row) {
  std::vector<std::string> names;
  for (std::size_t column = 0; column < row.cells.size(); ++column) {
    const Cell& cell = row.cells[column];
    std::string name = fmt::format("{} ", name_of(diff.before.ranking.columns[column]));
    // The caller makes the sentence printable, which must happen only once.
    cell.kind == Cell::Kind::text ? void(name += cell.text) : append_cell(name, cell);
    names.push_back(std::move(name));
  }
  if (!row.members.empty() && !row.has_named_object)
    names.push_back(fmt::format("most changed member {}", row.members[0].cells[1].text));
  const double whole = diff.whole.before.measure;
  return fmt::format(
      "{}: from {} to {}{}",
      names.empty() ? "the total" : fmt::format("{}", fmt::join(names, ", ")),
      format_amount(diff, row.before.measure), format_amount(diff, row.after.measure),
      whole > 0 ? fmt::format(" (+{} of the old total)", percent(row.change / whole)) : "");
}

}  // namespace addrtop
