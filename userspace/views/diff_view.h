#pragma once

#include "analysis/diff.h"
#include "views/output.h"

namespace addrtop {

void print_diff(const Diff& diff, Format format, Output& output);

}  // namespace addrtop
