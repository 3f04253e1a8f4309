#include "system/guarded_path.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <climits>
#include <filesystem>

#include "model/error.h"
#include "system/invoking_user.h"

namespace addrtop {
namespace {

struct stat status_of_handle(const rings::UniqueFd& file) {
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) rings::throw_system_error(errno, "stat");
  return status;
}

rings::UniqueFd open_handle(int folder, const char* name, int flags) {
  return rings::checked_fd(::openat(folder, name, O_PATH | O_CLOEXEC | flags), "open");
}

// Takes one name at a time, so that each link is judged and read through the same descriptor.
class FolderWalk {
 public:
  explicit FolderWalk(std::string whole_path) : whole_path_(std::move(whole_path)) {}

  rings::UniqueFd walk(int start, const std::filesystem::path& path) {
    rings::UniqueFd folder = open_handle(start, path.is_absolute() ? "/" : ".", O_DIRECTORY);
    for (const std::filesystem::path& name : path.relative_path()) {
      if (!name.empty()) folder = enter(folder, name);
    }
    return folder;
  }

 private:
  static constexpr int most_links = 40;  // as in the kernel

  rings::UniqueFd enter(const rings::UniqueFd& folder, const std::string& name) {
    rings::UniqueFd next(
        ::openat(folder.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (next) return next;
    if (errno != ENOTDIR) rings::throw_system_error(errno, "open");
    // Only the kernel makes these links, and only it can follow one such as /proc/PID/root.
    if (is_in_procfs(folder)) return open_handle(folder.get(), name.c_str(), O_DIRECTORY);
    return follow(folder, name);
  }

  rings::UniqueFd follow(const rings::UniqueFd& folder, const std::string& name) {
    const rings::UniqueFd link = open_handle(folder.get(), name.c_str(), O_NOFOLLOW);
    const struct stat status = status_of_handle(link);
    if (!S_ISLNK(status.st_mode)) rings::throw_system_error(ENOTDIR, "open");
    if (++links_ > most_links) rings::throw_system_error(ELOOP, "open");
    // A hard link lets a stranger plant a symbolic link that is root's.
    if (status.st_nlink > 1 && is_open_to_strangers(folder)) throw planted(name);
    const bool is_foreign = is_stranger(status.st_uid);
    if (is_foreign && (status_of_handle(folder).st_mode & S_IWOTH) != 0) throw planted(name);

    std::array<char, PATH_MAX + 1> text{};
    if (::readlinkat(link.get(), "", text.data(), PATH_MAX) < 0)
      rings::throw_system_error(errno, "readlink");
    rings::UniqueFd target = walk(folder.get(), text.data());
    // Among a stranger's own folders, a link gains them nothing.
    if (is_foreign && status_of_handle(target).st_uid != status.st_uid) throw planted(name);
    return target;
  }

  [[nodiscard]] Error planted(const std::string& name) const {
    return failure(fmt::format("the way to {} leads through '{}', a symbolic link that another "
                               "user may have planted",
                               whole_path_, name),
                   "if you mean the folder that it leads to, name that one");
  }

  std::string whole_path_;
  int links_ = 0;
};

}  // namespace

bool is_stranger(uid_t user) {
  if (user == 0 || user == ::geteuid() || user == invoking_uid()) return false;
  // In a user namespace, the host's root goes by another number.
  struct stat top {};
  return ::stat("/", &top) != 0 || top.st_uid != user;
}

bool is_open_to_strangers(const rings::UniqueFd& folder) {
  const struct stat status = status_of_handle(folder);
  return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 || is_stranger(status.st_uid);
}

bool is_in_procfs(const rings::UniqueFd& file) {
  struct statfs system {};
  return ::fstatfs(file.get(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

std::string path_of_descriptor(const rings::UniqueFd& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

FilePlace find_guarded_place(const std::string& path) {
  const std::filesystem::path whole = path;
  return {FolderWalk(path).walk(AT_FDCWD, whole.parent_path()),
          whole.has_filename() ? whole.filename() : "."};
}

}  // namespace addrtop
