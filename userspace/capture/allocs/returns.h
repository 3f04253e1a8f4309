#pragma once

#include <vector>

#include "binary/binary.h"

namespace addrtop::allocs {

// The return instructions that jumps lead to from `entries`, tail calls within the binary included.
// All are addresses in `binary`, which is made for this machine.
std::vector<u64> find_returns(Binary& binary, std::vector<u64> entries);

}  // namespace addrtop::allocs
