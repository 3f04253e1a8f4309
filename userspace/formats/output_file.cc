#include "formats/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

namespace addrtop {
namespace {

namespace fs = std::filesystem;

Error cannot_create(const std::string& path, int error) {
  return failure(fmt::format("cannot create {}: {}", path, errno_text(error)),
                 "give -o a path in a folder that exists and that you may write to");
}

fs::file_type type_of(const std::string& path) {
  std::error_code ignored;
  // Links are followed only in /dev, as for /dev/stdout: elsewhere anyone may have planted one.
  const bool trusted = path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
  return (trusted ? fs::status(path, ignored) : fs::symlink_status(path, ignored)).type();
}

// Asked beforehand, since the renaming comes only after the command has started.
bool may_rename(const std::string& path) {
  struct statx file {};
  struct stat folder {};
  if (::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_UID, &file) != 0 ||
      ::stat(fs::path(path).replace_filename(".").c_str(), &folder) != 0) {
    return true;
  }
  const uid_t user = ::geteuid();
  const bool is_guarded =
      (folder.st_mode & S_ISVTX) != 0 && user != 0 && user != file.stx_uid && user != folder.st_uid;
  return !is_guarded && (file.stx_attributes &
                         (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND | STATX_ATTR_MOUNT_ROOT)) == 0;
}

}  // namespace

bool is_standard_output(const std::string& path) { return path == "-" || path == "/dev/stdout"; }

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_.empty()) throw usage_error("the output's name is empty", "give -o a file name");
  const fs::file_type type = type_of(path_);
  if (is_standard_output(path_) || type == fs::file_type::character ||
      type == fs::file_type::fifo) {
    open_stream();
    return;
  }
  for (const std::string& name : {path_, path_ + ".old"}) {
    const fs::file_type found = type_of(name);
    if (found == fs::file_type::not_found) break;
    if (found == fs::file_type::none) throw cannot_create(name, errno);
    if (found != fs::file_type::regular && found != fs::file_type::symlink) {
      throw failure(fmt::format("{} is in the way, and is {}", name,
                                found == fs::file_type::directory ? "a directory" : "not a file"),
                    "give -o the name of a file");
    }
    if (!may_rename(name)) {
      throw failure(name + " cannot be replaced: it is another user's, immutable or a mount point",
                    "give -o another name");
    }
  }
  create_beside();
}

OutputFile::~OutputFile() {
  if (!unpublished_path_.empty()) ::unlink(unpublished_path_.c_str());
}

void OutputFile::open_stream() {
  const int fd = is_standard_output(path_) ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                           : ::open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
  if (fd < 0) throw cannot_create(path_, errno);
  fd_ = rings::UniqueFd(fd);
  if (::isatty(fd) != 0) {
    throw usage_error("a recording is binary, and the output is a terminal",
                      "give -o a file, or use 'addrtop trace' to see samples");
  }
}

void OutputFile::create_beside() {
  std::string name = fs::path(path_).replace_filename(".addrtop-XXXXXX");
  const int fd = ::mkostemp(name.data(), O_CLOEXEC);
  if (fd < 0) throw cannot_create(path_, errno);
  fd_ = rings::UniqueFd(fd);
  unpublished_path_ = name;
  ::fchmod(fd, S_IRUSR | S_IWUSR);  // whatever the umask
}

void OutputFile::publish() {
  if (unpublished_path_.empty()) return;
  const std::string old_path = path_ + ".old";
  if (::rename(path_.c_str(), old_path.c_str()) != 0 && errno != ENOENT) {
    throw cannot_create(old_path, errno);
  }
  if (::rename(unpublished_path_.c_str(), path_.c_str()) != 0) throw cannot_create(path_, errno);
  unpublished_path_.clear();
}

Error OutputFile::write_error(int error) const {
  const bool too_big = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return failure(fmt::format("cannot write {}: {}", path_, errno_text(error)),
                 too_big ? "make room, or record less with -c, --filter or --by; what was written "
                           "before is readable"
                         : "record to another place with -o");
}

}  // namespace addrtop
