#pragma once

#include "doctor/checkup.h"

namespace addrtop {

// Samples this very thread while it does something known, with each of `sources` on each path that
// this user can take. A finding works if the samples were the right ones.
std::vector<Finding> run_selftests(const std::vector<Finding>& sources);

}  // namespace addrtop
