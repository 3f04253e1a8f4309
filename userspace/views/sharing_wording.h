#pragma once

#include "analysis/sharing_report.h"
#include "views/wording.h"

// The sentences on shared cache lines. None of it is escaped yet.
namespace addrtop {

constexpr double least_share_of_finding = 0.01;

std::string_view name_of(Verdict verdict);
std::string_view name_of(SharingStatus status);

// The field, member or object at an offset, whichever tells most.
std::string_view data_name(const SharedOffset& offset);
// The offset with most samples among those that have the line's verdict.
const SharedOffset& hottest_offset(const SharingRow& row);
// As in ", written by worker at stats.cc:41"; empty without instructions. `second` may be null.
std::string describe_writer(const SharedOffset& first, const SharedOffset* second);

// A hot line that another thread seldom visits owes little of its cost to that.
inline bool is_contended(const SharingRow& row) { return 100 * row.meetings >= row.tally.samples; }

// The sentence on a shared line, as in:
// "61% stats.hits, falsely shared with stats.misses, written by worker at stats.cc:41"
std::string describe_sharing(const SharingRow& row);
// Why no line is shared, or how many more may be; empty if the lines say it all.
std::string describe_status(const SharingReport& sharing);
// The few shared lines that cost enough to be the first thing said.
std::vector<const SharingRow*> costly_lines(const Report& report);
// A sentence on each of the costly lines.
std::vector<std::string> list_findings(const Report& report);

// Appends the findings that open a table, with their hints.
void append_findings(std::string& out, const Report& report);

}  // namespace addrtop
