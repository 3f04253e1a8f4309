#pragma once

#include <string_view>

#include "model/integers.h"

namespace addrtop {

// The argument of -j, as in "any_call,u", as PERF_SAMPLE_BRANCH_* bits. A list that names no kind
// of branch means all kinds.
u64 parse_branch_filter(std::string_view list);

}  // namespace addrtop
