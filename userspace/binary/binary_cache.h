#pragma once

#include <string>

#include "binary/elf_file.h"

// The user's private copies of binaries that will not be found by their paths, named by their ids.
namespace addrtop::binary_cache {

enum class Part { binary, debug_file };

// The cache's path; empty if the user has no home of their own.
std::string folder();

rings::UniqueFd open(std::string_view id, Part part);
// Makes room by dropping the copies that were used longest ago. Returns 0 or an errno.
int store(const ElfFile& file, std::string_view id, Part part);

}  // namespace addrtop::binary_cache
