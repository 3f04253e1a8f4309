#pragma once

#include "analysis/diff.h"
#include "views/format.h"

namespace addrtop {

void print_diff(const Diff& diff, const Format& format, Output& output);

}  // namespace addrtop
