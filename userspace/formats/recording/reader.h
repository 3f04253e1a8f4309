#pragma once

#include "formats/file_reader.h"

namespace addrtop::recording {

// Opens a recording. Throws Malformed if its header or description is damaged.
std::unique_ptr<FileReader> open(InputFile& input);

}  // namespace addrtop::recording
