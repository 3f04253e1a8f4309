#pragma once

#include "model/integers.h"

namespace addrtop {

// A stretch of time in which a budget runs the events only in slices.
struct Thinning {
  u64 since = 0;
  u64 round = 0;  // the length of the present one
};

}  // namespace addrtop
