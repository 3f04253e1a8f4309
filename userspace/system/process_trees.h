#pragma once

#include <set>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// `roots` and their descendants, apart from ourselves and ours.
std::set<u32> process_trees(const std::vector<u32>& roots);

}  // namespace addrtop
