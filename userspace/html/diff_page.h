#pragma once

#include "views/diff_view.h"

namespace addrtop {

// A comparison as one page, which has no script and needs no other file.
std::string html_diff(const Diff& diff, const AdviceChanges& advice);

}  // namespace addrtop
