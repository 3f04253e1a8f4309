#include <cmath>

#include "model/units.h"
#include "views/member_text.h"
#include "views/report_view.h"
#include "views/sharing_wording.h"
#include "views/summary.h"
#include "views/text_table.h"

namespace addrtop {
namespace {

std::string_view direction_of(const DiffRow& row) {
  if (row.change == 0) return "same";
  return row.change > 0 ? "hotter" : "colder";
}

void add_change(MemberWriter& out, const Diff& diff, std::span<const Field> columns,
                const DiffRow& row) {
  for (std::size_t column = 0; column < columns.size(); ++column)
    out.add(name_of(columns[column]), row.cells[column]);
  out.add_number("old_samples", row.before.samples);
  out.add_number("new_samples", row.after.samples);
  out.add_number("old_weight", row.before.weight);
  out.add_number("new_weight", row.after.weight);
  out.add_fraction("old_share", row.before.share);
  out.add_fraction("new_share", row.after.share);
  out.add_fraction("delta", diff.is_comparable() ? std::optional(row.change) : std::nullopt);
  out.add_fraction("delta_share", row.after.share - row.before.share);
  out.add_text("change", direction_of(row));
  out.add_boolean("significant", row.is_significant);
}

std::string_view member_of(const DiffRow& part) { return part.cells[1].text; }

void add_diff_row(MemberWriter& out, const Diff& diff, const DiffRow& row) {
  add_change(out, diff, diff.before.ranking.columns, row);
  if (diff.before.ranking.has_details)
    out.add_text("most_changed_member", row.members.empty() ? "" : member_of(row.members[0]));
}

void print_diff_json(const Diff& diff, Output& output) {
  JsonWriter json(output);
  json.open({}, '{');
  for (const Report* report : {&diff.before, &diff.after}) {
    json.open(report == &diff.before ? "old" : "new", '{');
    add_report_summary(json, *report);
    json.close('}');
  }
  json.add_boolean("comparable", diff.is_comparable());
  json.add_number("row_count", diff.row_count);
  json.add_objects("rows", diff.rows, [&](const DiffRow& row) {
    add_diff_row(json, diff, row);
    if (!diff.before.ranking.has_details) return;
    json.add_objects("members", row.members, [&](const DiffRow& part) {
      add_change(json, diff, std::array{Field::type, Field::member}, part);
    });
  });
  json.close('}');
  output.text() += '\n';
}

class DiffPrinter {
 public:
  DiffPrinter(const Diff& diff, std::string& out) : diff_(diff), out_(out) {}

  void print() {
    print_run("old", diff_.before);
    print_run("new", diff_.after);
    out_ += '\n';
    append_paragraph(out_, describe_whole());
    print_changes("Colder", -1);
    print_changes("Hotter", 1);
    const auto changed = [](const DiffRow& row) { return row.change != 0; };
    out_ += '\n';
    if (std::ranges::none_of(diff_.rows, changed)) return append_paragraph(out_, "No row changed.");
    append_paragraph(out_, fmt::format("The {} largest changes of {} rows. ~ marks one that is "
                                       "within the noise of sampling.",
                                       std::ranges::count_if(diff_.rows, changed),
                                       format_count(diff_.row_count)));
  }

 private:
  [[nodiscard]] std::string amount(double measure) const {
    const auto whole = static_cast<u64>(std::min(std::abs(measure) + 0.5, 1e19));
    if (diff_.before.sort == SortBy::latency)
      return format_latency(whole, diff_.before.info.latency_unit);
    return measures_time(diff_.before.info) ? format_time(whole) : format_count(whole);
  }

  [[nodiscard]] std::string describe_whole() const {
    if (!diff_.is_comparable()) {
      return fmt::format("Only shares compare, since {}. A share also moves when the others do.",
                         diff_.incomparable_because);
    }
    const SortBy sort = diff_.before.sort;
    const double before = diff_.before.whole.measure(sort);
    const double after = diff_.after.whole.measure(sort);
    const char* what = measures_time(diff_.before.info) ? "CPU time (not access counts)" : "Events";
    return fmt::format(
        "{} in all: {} before, {} after{}. Amounts compare if both runs did the same work.",
        sort == SortBy::latency ? "Latency" : what, amount(before), amount(after),
        before > 0 ? fmt::format(" ({:+.0f}%)", 100 * (after - before) / before) : "");
  }

  void print_run(std::string_view label, const Report& report) {
    append_paragraph(
        out_, fmt::format("{}: {}{}", label, describe_source(report.info),
                          report.info.target.empty() ? "" : ", target " + report.info.target));
    append_paragraph(out_, fmt::format("  {}, over {}", describe_totals(report.outcome.totals),
                                       format_time(report.span)));
    const std::vector<std::string> findings = list_findings(report);
    for (const std::string& finding : findings) append_paragraph(out_, "  " + finding);
    if (report.sharing && findings.empty() &&
        !list_findings(&report == &diff_.before ? diff_.after : diff_.before).empty())
      append_paragraph(out_, "  no costly sharing of a cache line");
  }

  void add_figures(TextTable& table, const DiffRow& row) const {
    table.add_cell(
        fmt::format("{}{}{}", row.is_significant ? "" : "~ ", row.change > 0 ? '+' : '-',
                    diff_.is_comparable() ? amount(row.change) : percent(std::abs(row.change))));
    for (const DiffSide* side : {&row.before, &row.after}) {
      if (diff_.is_comparable()) table.add_cell(side->samples != 0 ? amount(side->measure) : "0");
    }
    for (const DiffSide* side : {&row.before, &row.after}) table.add_cell(percent(side->share));
  }

  // The row, with its member beside the object, or its members on lines of their own.
  void add_lines(TextTable& table, const DiffRow& row) const {
    const Fields& columns = diff_.before.ranking.columns;
    const auto share_in_both = [](const DiffRow& of) { return of.before.share + of.after.share; };
    std::string beside;
    std::vector<const DiffRow*> below;
    if (!row.members.empty() && !row.has_named_object &&
        std::ranges::none_of(columns, names_access)) {
      beside = printable(member_of(row.members[0]));
      if (share_in_both(row.members[0]) < dominant_member_share * share_in_both(row)) {
        for (const DiffRow& part : row.members) {
          if (part.change != 0 && share_in_both(part) >= least_listed_share) below.push_back(&part);
        }
        keep_first(below, most_listed_members);
        beside = below.empty() ? beside + ", ..." : "";
      }
    }
    add_figures(table, row);
    for (std::size_t column = 0; column < columns.size(); ++column) {
      std::string text;
      append_cell(text, row.cells[column]);
      table.add_member(text, columns[column] == Field::object ? beside : "");
    }
    for (const DiffRow* part : below) {
      add_figures(table, *part);
      for (const Field column : columns)
        table.add_member("", column == Field::object ? "  " + printable(member_of(*part)) : "");
    }
  }

  void print_changes(std::string_view title, double sign) {
    const Fields& columns = diff_.before.ranking.columns;
    TextTable table;
    table.add_columns(Column::right, {"CHANGE"});
    if (diff_.is_comparable()) table.add_columns(Column::right, {"OLD", "NEW"});
    table.add_columns(Column::right, {"OLD SHARE", "NEW SHARE"});
    for (const Field column : columns)
      table.add_columns(Column::name, {upper_case(name_of(column))});
    bool has_rows = false;
    for (const DiffRow& row : diff_.rows) {
      if (row.change * sign <= 0) continue;
      has_rows = true;
      add_lines(table, row);
    }
    if (!has_rows) return;
    out_ += fmt::format("\n{}\n", title);
    table.append_to(out_);
  }

  const Diff& diff_;
  std::string& out_;
};

}  // namespace

void print_diff(const Diff& diff, const Format& format, Output& output) {
  if (format.is_text()) return DiffPrinter(diff, output.text()).print();
  if (format.is_json()) return print_diff_json(diff, output);
  const DiffRow blank{std::vector<Cell>(diff.before.ranking.columns.size())};
  print_rows(format, output, diff.rows, blank,
             [&](MemberWriter& out, const DiffRow& row) { add_diff_row(out, diff, row); });
}

}  // namespace addrtop
