#include "views/diff_view.h"

#include "views/member_text.h"
#include "views/report_view.h"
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

void add_most_changed_member(MemberWriter& out, const DiffRow& row) {
  out.add_text("most_changed_member", row.members.empty() ? "" : member_of(row.members[0]));
}

void add_judgement(MemberWriter& out, const DiffRow& row) {
  out.add_fraction("p_value", row.p_value);
  out.add_fraction("old_variation", row.before.variation());
  out.add_fraction("new_variation", row.after.variation());
}

void add_json_row(JsonWriter& json, const Diff& diff, std::span<const Field> columns,
                  const DiffRow& row) {
  add_change(json, diff, columns, row);
  add_judgement(json, row);
  for (const DiffSide* side : {&row.before, &row.after}) {
    json.open(side == &row.before ? "old_runs" : "new_runs", '[');
    for (const double run : side->runs) json.add_fraction({}, run);
    json.close(']');
  }
}

void add_diff_side(JsonWriter& json, std::string_view key, const Report& first,
                   std::span<const DiffRun> runs) {
  json.open(key, '{');
  add_report_summary(json, first);
  json.add_objects("runs", runs, [&](const DiffRun& run) {
    json.add_text("input", run.path);
    json.add_number("samples", run.whole.samples);
    json.add_number("weight", run.whole.weight);
    json.add_texts("warnings", list_warnings(run.outcome));
  });
  json.close('}');
}

void print_diff_json(const Diff& diff, const AdviceChanges& advice, Output& output) {
  JsonWriter json(output);
  json.open({}, '{');
  add_diff_side(json, "old", diff.before, diff.runs_before);
  add_diff_side(json, "new", diff.after, diff.runs_after);
  json.add_boolean("comparable", diff.is_comparable());
  json.add_text("unjudged_because", diff.unjudged_because);
  json.add_fraction("noise", diff.noise);
  json.open("total", '{');
  add_json_row(json, diff, {}, diff.whole);
  json.close('}');
  add_advice(json, advice.gone, "advice_gone");
  add_advice(json, advice.added, "advice_new");
  add_advice(json, advice.kept, "advice_kept");
  json.add_number("row_count", diff.row_count);
  json.add_objects("rows", diff.rows, [&](const DiffRow& row) {
    add_json_row(json, diff, diff.before.ranking.columns, row);
    if (!diff.before.ranking.has_details) return;
    add_most_changed_member(json, row);
    json.add_objects("members", row.members, [&](const DiffRow& part) {
      add_json_row(json, diff, std::array{Field::type, Field::member}, part);
    });
  });
  json.close('}');
  output.text() += '\n';
}

class DiffPrinter {
 public:
  DiffPrinter(const Diff& diff, std::string& out) : diff_(diff), out_(out) {}

  void print(const AdviceChanges& advice) {
    for (const bool is_new : {false, true}) {
      std::string indent;
      for (const std::string& line : describe_side(diff_, is_new))
        append_paragraph(out_, std::exchange(indent, "  ") + line);
    }
    out_ += '\n';
    for (const std::string& sentence : describe_whole(diff_)) append_paragraph(out_, sentence);
    print_changes("Colder", -1);
    print_changes("Hotter", 1);
    out_ += '\n';
    append_paragraph(out_, describe_method(diff_));
    const std::vector<std::string> changes = describe_advice_changes(advice);
    if (!changes.empty()) out_ += "\nAdvice\n";
    for (const std::string& sentence : changes) append_paragraph(out_, sentence);
  }

 private:
  void add_figures(TextTable& table, const DiffRow& row) const {
    for (std::string& figure : figures_of(diff_, row)) table.add_cell(std::move(figure));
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
        const bool leads =
            share_in_both(row.members[0]) >= least_leading_share * share_in_both(row);
        beside = below.empty() && leads ? beside + ", ..." : "";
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
    for (const std::string_view heading : figure_headings(diff_))
      table.add_columns(Column::right, {heading});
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

void print_diff(const Diff& diff, const AdviceChanges& advice, const Format& format,
                Output& output) {
  if (format.is_text()) return DiffPrinter(diff, output.text()).print(advice);
  if (format.is_json()) return print_diff_json(diff, advice, output);
  const DiffRow blank{std::vector<Cell>(diff.before.ranking.columns.size())};
  print_rows(format, output, diff.rows, blank, [&](MemberWriter& out, const DiffRow& row) {
    add_change(out, diff, diff.before.ranking.columns, row);
    if (diff.before.ranking.has_details) add_most_changed_member(out, row);
    add_judgement(out, row);
  });
}

}  // namespace addrtop
