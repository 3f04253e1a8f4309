#pragma once

#include "analysis/sharing_report.h"
#include "views/wording.h"

// The sentences on shared cache lines. None of it is escaped yet.
namespace addrtop {

std::string_view name_of(Verdict verdict);

// A hot line that another thread seldom visits owes little of its cost to that.
inline bool is_contended(const SharingRow& row) { return 100 * row.meetings >= row.tally.samples; }

// The sentence on a shared line, as in:
// "61% stats.hits, falsely shared with stats.misses, written by worker at stats.cc:41"
std::string describe_sharing(const SharingRow& row);
// The few shared lines that cost enough to be the first thing said.
std::vector<const SharingRow*> costly_lines(const Report& report);
// A sentence on each of the costly lines.
std::vector<std::string> list_findings(const Report& report);

// Appends the findings that open a table, with their hints.
void append_findings(std::string& out, const Report& report);

}  // namespace addrtop
