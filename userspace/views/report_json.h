#pragma once

#include "analysis/report.h"
#include "views/json_writer.h"

namespace addrtop {

// Into an open object: everything but `rows`.
void add_report_summary(JsonWriter& json, const Report& report);
void add_report_rows(JsonWriter& json, const Report& report);

}  // namespace addrtop
