#include "binary/mapped_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "system/guarded_path.h"

namespace addrtop {
namespace {

// These pass for regular files, but to read one such as /proc/kmsg may wait, or take something
// away.
bool is_kernel_interface(const rings::UniqueFd& handle) {
  struct statfs system {};
  if (::fstatfs(handle.get(), &system) != 0) return false;
  switch (static_cast<u32>(system.f_type)) {
    case PROC_SUPER_MAGIC:
    case SYSFS_MAGIC:
    case DEBUGFS_MAGIC:
    case TRACEFS_MAGIC:
    case SECURITYFS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
    case BPF_FS_MAGIC:
    case EFIVARFS_MAGIC:
    case XENFS_SUPER_MAGIC: return true;
    default: return false;
  }
}

// `handle` is an O_PATH descriptor, which lets us look before opening.
rings::UniqueFd reopen_if_regular(const rings::UniqueFd& handle) {
  struct stat status {};
  if (!handle || ::fstat(handle.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  if (is_kernel_interface(handle)) return {};
  // Without O_NONBLOCK, its owner could hold us up with a lease.
  return rings::UniqueFd(
      ::open(path_of_descriptor(handle).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

rings::UniqueFd if_inode(rings::UniqueFd file, u64 inode) {
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || status.st_ino != inode) return {};
  return file;
}

}  // namespace

rings::UniqueFd open_regular_file(const std::string& path) {
  return reopen_if_regular(rings::UniqueFd(::open(path.c_str(), O_PATH | O_CLOEXEC)));
}

rings::UniqueFd open_root(u32 pid) {
  const std::string path = fmt::format("/proc/{}/root", pid);
  return rings::UniqueFd(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

rings::UniqueFd open_regular_file(const rings::UniqueFd& root, const std::string& path,
                                  Links links) {
  if (!root) return {};
  const int flags = O_PATH | O_CLOEXEC | (links == Links::refuse ? O_NOFOLLOW : 0);
  open_how how{.flags = static_cast<u64>(flags), .mode = 0, .resolve = RESOLVE_IN_ROOT};
  auto handle =
      static_cast<int>(::syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how));
  // Older container runtimes forbid the call.
  if (handle < 0 && (errno == ENOSYS || errno == EPERM))
    handle = ::openat(root.get(), ("./" + path).c_str(), flags);
  return reopen_if_regular(rings::UniqueFd(handle));
}

rings::UniqueFd open_mapped_file(u32 pid, const std::string& path, u64 inode) {
  // Through the process's own root for a container; by the plain path if the process is gone.
  auto file = if_inode(open_regular_file(fmt::format("/proc/{}/root{}", pid, path)), inode);
  return file ? std::move(file) : if_inode(open_regular_file(path), inode);
}

rings::UniqueFd open_mapped_file(u32 pid, const std::string& path, u64 inode, u64 start, u64 end) {
  if (auto file = open_mapped_file(pid, path, inode)) return file;
  // Only root may follow the first of these links.
  auto file = open_regular_file(fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, start, end));
  if (!file) file = open_regular_file(fmt::format("/proc/{}/exe", pid));
  return if_inode(std::move(file), inode);
}

bool is_path_on_disk(std::string_view name) {
  for (const std::string_view memory : {"//", "/dev/zero", "/SYSV", "/anon_hugepage", "/memfd:"}) {
    if (name.starts_with(memory)) return false;
  }
  return name.starts_with('/');
}

std::string_view plain_path(std::string_view name) {
  constexpr std::string_view remark = " (deleted)";
  if (name.ends_with(remark)) name.remove_suffix(remark.size());
  return name;
}

}  // namespace addrtop
