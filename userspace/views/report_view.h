#pragma once

#include "analysis/report.h"
#include "views/format.h"

namespace addrtop {

void print_report_table(const Report& report, Output& output);
void print_report_json(const Report& report, Output& output);
void print_report_rows(const Report& report, const Format& format, Output& output);

}  // namespace addrtop
