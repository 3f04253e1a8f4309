#include "views/csv_writer.h"
#include "views/report_view.h"
#include "views/row_members.h"

namespace addrtop {
namespace {

// One row for each offset of each line.
void print_sharing_csv(const std::vector<SharingRow>& lines, Output& output) {
  using Row = std::pair<const SharingRow*, const SharedOffset*>;
  std::vector<Row> rows;
  for (const SharingRow& line : lines) {
    for (const SharedOffset& offset : line.offsets) rows.emplace_back(&line, &offset);
  }
  const bool has_inputs = !lines.empty() && !lines.front().input.empty();
  const SharingRow no_line{};
  const SharedOffset no_offset{};
  CsvWriter(output).write(rows, Row{&no_line, &no_offset}, [&](CsvWriter& csv, const Row& row) {
    const auto [line, offset] = row;
    if (has_inputs) csv.add_text("input", line->input);
    csv.add("line", hex_cell(line->line));
    csv.add_text("pids", fmt::to_string(fmt::join(line->pids, " ")));
    csv.add_text("object", offset->object);
    csv.add_text("verdict", name_of(line->verdict));
    csv.add_fraction("share", line->share);
    add_offset_counts(csv, *offset);
    csv.add_text("tids", fmt::to_string(fmt::join(offset->tids, " ")));
    add_place(csv, offset->code.empty() ? nullptr : &offset->code.front().place);
  });
}

}  // namespace

void print_report_csv(const Report& report, Output& output) {
  if (report.ranks_sharing) return print_sharing_csv(*report.sharing, output);
  if (report.branches)
    return CsvWriter(output).write(*report.branches, BranchRow{}, add_branch_row<CsvWriter>);
  ReportRow blank;
  blank.cells.resize(report.ranking.columns.size());
  CsvWriter(output).write(report.ranking.rows, blank, [&](CsvWriter& csv, const ReportRow& row) {
    add_ranked_row(csv, report.ranking, row);
  });
}

}  // namespace addrtop
