#pragma once

#include "model/integers.h"

namespace addrtop {

// A hash for a small table. Only the top bits of a product depend on all of the value.
constexpr u64 top_bits_of_hash(u64 value, unsigned bits) {
  return value * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

}  // namespace addrtop
