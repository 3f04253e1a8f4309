#pragma once

#include <string_view>

#include "analysis/call_tree.h"
#include "analysis/heat_map.h"
#include "analysis/report.h"

namespace addrtop {

constexpr std::size_t most_html_rows = 500;

// One page of under 5 MB that needs no other file, and says what it left out to stay so.
// `heat_map` and `call_tree` may be null.
std::string html_report(const Report& report, const HeatMap* heat_map, const CallTree* call_tree);

// page.html, with its style and scripts inside.
std::string_view page_text();

}  // namespace addrtop
