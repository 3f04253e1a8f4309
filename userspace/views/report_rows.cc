#include "views/report_view.h"
#include "views/row_members.h"

namespace addrtop {
namespace {

// One row for each offset of each line.
void print_sharing_rows(const std::vector<SharingRow>& lines, const Format& format,
                        Output& output) {
  using Row = std::pair<const SharingRow*, const SharedOffset*>;
  std::vector<Row> rows;
  for (const SharingRow& line : lines) {
    for (const SharedOffset& offset : line.offsets) rows.emplace_back(&line, &offset);
  }
  const bool has_inputs = !lines.empty() && !lines.front().input.empty();
  const SharingRow no_line{};
  const SharedOffset no_offset{};
  print_rows(format, output, rows, Row{&no_line, &no_offset},
             [&](MemberWriter& out, const Row& row) {
               const auto [line, offset] = row;
               if (has_inputs) out.add_text("input", line->input);
               out.add("line", hex_cell(line->line));
               out.add_text("pids", fmt::to_string(fmt::join(line->pids, " ")));
               out.add_text("object", offset->object);
               out.add_text("verdict", name_of(line->verdict));
               out.add_fraction("share", line->share);
               add_offset_counts(out, *offset);
               out.add_text("tids", fmt::to_string(fmt::join(offset->tids, " ")));
               add_place(out, offset->code.empty() ? nullptr : &offset->code.front().place);
             });
}

}  // namespace

void print_report_rows(const Report& report, const Format& format, Output& output) {
  if (report.ranks_sharing) return print_sharing_rows(*report.sharing, format, output);
  if (report.branches)
    return print_rows(format, output, *report.branches, BranchRow{}, add_branch_row);
  const ReportTable& table = report.ranking;
  print_rows(format, output, table.rows, blank_row_of(table),
             [&](MemberWriter& out, const ReportRow& row) { add_ranked_row(out, table, row); });
}

}  // namespace addrtop
