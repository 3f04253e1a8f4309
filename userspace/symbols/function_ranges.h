#pragma once

#include <variant>

#include "binary/elf_file.h"
#include "symbols/sorted_ranges.h"

namespace addrtop {

using FunctionRanges = SortedRanges<std::monostate>;

// Where the functions of a file begin and end, from .eh_frame, which stripping leaves in place.
FunctionRanges read_function_ranges(const ElfFile& file);

}  // namespace addrtop
