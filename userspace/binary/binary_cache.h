#pragma once

#include <string>

#include "binary/elf_file.h"

// Copies of binaries that will not be found by their paths, named by their ids. They are in the
// user's private cache, or in a folder beside a recording.
namespace addrtop::binary_cache {

enum class Part { binary, debug_file };

// The cache's path; empty if the user has no home of their own.
std::string folder();

constexpr const char* beside_recordings = "binaries";
// How the name of an unfinished copy begins.
constexpr std::string_view partial_prefix = "partial-";

std::string file_name(std::string_view id, Part part);
// Copies `size` bytes of a file to `name` in `folder`, whole or not at all. Returns 0 or an errno.
int copy(const ElfFile& file, u64 size, const std::string& folder, const std::string& name);

// Makes open() look also in the folder beside a recording, unless another user could have put it
// or its files there.
void look_beside(const std::string& recording);

rings::UniqueFd open(std::string_view id, Part part);
// Copies into the cache, and makes room by dropping the copies that were used longest ago. Returns
// 0 or an errno.
int store(const ElfFile& file, std::string_view id, Part part);

}  // namespace addrtop::binary_cache
