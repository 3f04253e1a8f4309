#include "views/report_view.h"
#include "views/row_members.h"
#include "views/topic.h"

namespace addrtop {

void print_report_rows(const Report& report, const Format& format, Output& output) {
  if (const Topic* topic = topic_of(report.subject))
    return topic->print_rows(report, format, output);
  if (report.branches)
    return print_rows(format, output, *report.branches, BranchRow{}, add_branch_row);
  const ReportTable& table = report.ranking;
  print_rows(format, output, table.rows, blank_row_of(table),
             [&](MemberWriter& out, const ReportRow& row) { add_ranked_row(out, table, row); });
}

}  // namespace addrtop
