#pragma once

#include "analysis/report.h"
#include "views/output.h"

namespace addrtop {

void print_report_table(const Report& report, Output& output);
void print_report_json(const Report& report, Output& output);
void print_report_csv(const Report& report, Output& output);

}  // namespace addrtop
