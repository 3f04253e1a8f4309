#pragma once

#include "formats/file_reader.h"

namespace addrtop::perf {

constexpr std::string_view file_magic = "PERFILE2";

// Opens a perf.data file. Throws Malformed if its header is damaged.
std::unique_ptr<FileReader> open(InputFile& input);

}  // namespace addrtop::perf
