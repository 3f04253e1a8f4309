#pragma once

#include <string>
#include <vector>

#include "model/run.h"

// What every command says about its run. None of it is escaped yet.
namespace addrtop {

// "source faults, path bpf", with the events where the source does not imply them.
std::string describe_source(const RunInfo& info);

// "1,200 seen = 1,193 filtered + 7 kept + 0 lost"
std::string describe_totals(const Totals& totals);
// How much of the target's real CPU time the timer has seen; empty if that is unknown.
std::string describe_coverage(const Totals& totals);

// What the filter dropped, where that had a latency; else empty.
std::string describe_filtered(const RunInfo& info, const Totals& totals);

// One sentence for each kind of loss or damage.
std::vector<std::string> list_warnings(const Outcome& outcome);

// Why nothing was kept, and what to try.
std::string explain_emptiness(const RunInfo& info, const Outcome& outcome);

}  // namespace addrtop
