#pragma once

#include <vector>

#include "binary/elf_file.h"

namespace addrtop {

// Where a function lies, in its file's own addresses.
struct Bounds {
  u64 start;
  u64 size;
};

// A file's functions, sorted by start. Empty if it lacks the table, or that is too large to read.
std::vector<Bounds> bounds_from_eh_frame(const ElfFile& file);
std::vector<Bounds> bounds_from_symbols(const ElfFile& file);
// Its global and static variables, likewise.
std::vector<Bounds> bounds_of_variables(const ElfFile& file);

std::optional<Bounds> bounds_around(std::span<const Bounds> sorted, u64 address);

}  // namespace addrtop
