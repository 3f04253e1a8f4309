#pragma once

#include "analysis/diff.h"
#include "analysis/report.h"
#include "views/format.h"
#include "views/json_writer.h"

namespace addrtop {

void print_report_table(const Report& report, Output& output);
void print_report_json(const Report& report, Output& output);
void print_report_rows(const Report& report, const Format& format, Output& output);

void print_diff(const Diff& diff, const Format& format, Output& output);

// Adds every member of the report but `rows` to an open object.
void add_report_summary(JsonWriter& json, const Report& report);
void add_report_rows(JsonWriter& json, const Report& report);

}  // namespace addrtop
