#pragma once

#include <string>

#include "model/integers.h"
#include "rings/unique_fd.h"

namespace addrtop {

// Opens the regular file that `pid` has mapped under `path`, also inside a container. Nothing if
// that is gone, or another file by now.
rings::UniqueFd open_mapped_file(u32 pid, const std::string& path, u64 inode);

}  // namespace addrtop
