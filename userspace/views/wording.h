#pragma once

#include "analysis/report.h"

// The words and sentences that the formats of a report share. None of it is escaped yet.
namespace addrtop {

std::string percent(double share);
std::string_view name_of(Verdict verdict);
// The name of Spread::unknown is empty.
std::string_view name_of(Spread spread);
std::string_view recovery_name(u32 recovery);

std::string_view untyped_name(std::optional<Untyped> reason);

// The binary and the offset in it, as in "redis-server+0x5a3f1"; empty outside files.
std::string binary_place(const CodePlace& place);
// The best name there is for the code: the source line, the place in the binary, or the ip.
std::string describe_place(const CodePlace& place);

// A hot line that another thread seldom visits owes little of its cost to that.
inline bool is_contended(const SharingRow& row) { return 100 * row.meetings >= row.tally.samples; }

// The sentence on a shared line, as in:
// "61% stats.hits, falsely shared with stats.misses, written by worker at stats.cc:41"
std::string describe_sharing(const SharingRow& row);
// The few shared lines that cost enough to be the first thing said.
std::vector<const SharingRow*> costly_lines(const Report& report);
// A sentence on each of the costly lines.
std::vector<std::string> list_findings(const Report& report);

// What timer samples measure, and how many of them have an address.
std::vector<std::string> describe_time(const TimeReport& time);

}  // namespace addrtop
