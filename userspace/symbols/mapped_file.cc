#include "symbols/mapped_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

namespace addrtop {
namespace {

// The target chooses these paths, so look before opening: a FIFO or a device could hang us.
rings::UniqueFd open_if_inode(const std::string& path, u64 inode) {
  const rings::UniqueFd handle(::open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!handle || ::fstat(handle.get(), &status) != 0) return {};
  if (!S_ISREG(status.st_mode) || status.st_ino != inode) return {};
  const std::string same_file = fmt::format("/proc/self/fd/{}", handle.get());
  return rings::UniqueFd(::open(same_file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

}  // namespace

rings::UniqueFd open_mapped_file(u32 pid, const std::string& path, u64 inode) {
  // Through the process's own root for a container; by the plain path if the process is gone.
  auto file = open_if_inode(fmt::format("/proc/{}/root{}", pid, path), inode);
  return file ? std::move(file) : open_if_inode(path, inode);
}

}  // namespace addrtop
