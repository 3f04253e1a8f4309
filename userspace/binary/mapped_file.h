#pragma once

#include <string>

#include "model/integers.h"
#include "rings/unique_fd.h"

// Opening files whose paths a target or a recording chose. Anything but a regular file gives
// nothing, since a FIFO or a device could hang us.
namespace addrtop {

rings::UniqueFd open_regular_file(const std::string& path);

// The root folder of a process. It stays usable after the process has gone.
rings::UniqueFd open_root(u32 pid);

enum class Links { follow, refuse };

// Opens a path under `root`, inside which symbolic links stay.
rings::UniqueFd open_regular_file(const rings::UniqueFd& root, const std::string& path,
                                  Links links = Links::follow);

// Opens the regular file that `pid` has mapped under `path`, also inside a container. Nothing if
// that is gone, or another file by now.
rings::UniqueFd open_mapped_file(u32 pid, const std::string& path, u64 inode);

// With the mapping's addresses, it also opens a file that was deleted or replaced, as a package
// upgrade does under a running server.
rings::UniqueFd open_mapped_file(u32 pid, const std::string& path, u64 inode, u64 start, u64 end);

// If a process is gone, one of its ancestors is likely to live in the same container.
constexpr int generations_to_ask = 4;

// Whether a mapping's name is that of a file which could be a program or a library.
bool is_path_on_disk(std::string_view name);
// A mapping's path without the kernel's remark that the file was deleted.
std::string_view plain_path(std::string_view name);

}  // namespace addrtop
