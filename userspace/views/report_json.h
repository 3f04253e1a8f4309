#pragma once

#include "analysis/report.h"
#include "views/json_writer.h"

namespace addrtop {

// Adds every member of the report but `rows` to an open object.
void add_report_summary(JsonWriter& json, const Report& report);
void add_report_rows(JsonWriter& json, const Report& report);

}  // namespace addrtop
