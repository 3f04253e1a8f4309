#pragma once

#include "formats/file_reader.h"

namespace addrtop::recording {

// Throws Malformed if the file's header or description is damaged.
std::unique_ptr<FileReader> open(InputFile& input);

}  // namespace addrtop::recording
