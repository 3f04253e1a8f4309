#pragma once

#include "analysis/branch_end.h"

namespace addrtop {

// Appends a branch for people, as in "main (app.c:9) -> parse (parse.c:41)".
void append_named_branch(std::string& out, const BranchEnd& from, const BranchEnd& to);

// Appends the branches of a sample on one line, the newest first.
void append_named_branches(std::string& out, const Sample& sample, const ProcessTable& processes);

// Appends an indented line for each branch of a sample, the newest first. The rounds of a loop that
// has one branch share a line.
void append_lead_up(std::string& out, const Sample& sample, const ProcessTable& processes);

}  // namespace addrtop
