#pragma once

#include <string>
#include <vector>

#include "model/integers.h"

namespace addrtop::allocs {

// A file of code that a process maps, as open_mapped_file() takes it.
struct CodeFile {
  std::string path;
  u64 inode;
  u64 start = 0;
  u64 end = 0;
};

std::vector<CodeFile> mapped_code_files(u32 pid);
// The libraries that a process will load, which is held at the first instruction of its program.
std::vector<CodeFile> coming_code_files(u32 pid);

}  // namespace addrtop::allocs
