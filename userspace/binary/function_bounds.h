#pragma once

#include <vector>

#include "model/integers.h"

struct Elf;

namespace addrtop::decode {

struct Bounds {
  u64 start;
  u64 size;
};

// Both are sorted by start, and empty where the file has none or they are unreasonably large.
std::vector<Bounds> bounds_from_eh_frame(Elf* elf);
std::vector<Bounds> bounds_from_symbols(Elf* elf);

}  // namespace addrtop::decode
