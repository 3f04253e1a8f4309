#include "formats/input_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "model/error.h"

namespace addrtop {
namespace {

constexpr std::size_t window_size = std::size_t{256} << 10;

Error cannot_open(const std::string& name, int error) {
  std::string fix = "check the path";
  if (error == ENOENT) fix = "check the path, or make a recording with 'addrtop record'";
  if (error == EACCES) fix = "recordings are private to whoever made them: use sudo, or chown it";
  return failure(fmt::format("cannot open {}: {}", name, errno_text(error)), fix);
}

// `perf record --threads` writes a folder, whose header is in the file "data".
std::string header_file_of(const std::string& path) {
  const std::filesystem::path inner = std::filesystem::path(path) / "data";
  std::error_code missing;
  return !path.empty() && std::filesystem::is_regular_file(inner, missing) ? inner.native() : path;
}

}  // namespace

InputFile::InputFile(const std::string& path)
    : name_(path == "-" ? "standard input" : header_file_of(path)), window_(window_size) {
  const int fd = path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                             : ::open(name_.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY);
  if (fd < 0) throw cannot_open(name_, errno);
  fd_ = rings::UniqueFd(fd);
  struct stat status {};
  if (::fstat(fd, &status) != 0) throw cannot_open(name_, errno);
  if (S_ISDIR(status.st_mode)) {
    throw failure(name_ + " is a directory", "name a recording or a perf.data file");
  }
  if (::isatty(fd) != 0) {
    throw usage_error(name_ + " is a terminal", "pipe a recording in, or name a file");
  }
  if (S_ISREG(status.st_mode) && ::lseek(fd, 0, SEEK_CUR) == 0) size_ = status.st_size;
}

void InputFile::refill(std::size_t size) {
  std::memmove(window_.data(), window_.data() + start_, end_ - start_);
  end_ -= std::exchange(start_, 0);
  while (end_ < size) {
    // Grown as the bytes arrive, so that a false size in a small file reserves nothing.
    if (end_ == window_.size()) window_.resize(std::min(2 * end_, size));
    if (!size_ && !wait_for_pipe()) return;
    const ssize_t count = ::read(fd_.get(), window_.data() + end_, window_.size() - end_);
    if (count == 0) return;
    if (count > 0) {
      end_ += static_cast<std::size_t>(count);
    } else if (errno != EINTR) {
      throw failure(fmt::format("cannot read {}: {}", name_, errno_text(errno)),
                    "check the disk, or read a copy");
    }
  }
}

bool InputFile::wait_for_pipe() {
  constexpr int patience_ms = 100;
  for (pollfd readable{fd_.get(), POLLIN, 0}; !is_hung_up_;) {
    if (::poll(&readable, 1, patience_ms) > 0) return true;
  }
  return false;
}

bool InputFile::skip(u64 size) {
  while (size != 0) {
    const std::size_t step = std::min<u64>(size, peek(1).size());
    if (step == 0) return false;
    start_ += step;
    position_ += step;
    size -= step;
  }
  return true;
}

void InputFile::make_seekable() {
  if (size_) return;
  std::error_code no_folder;
  std::string path = std::filesystem::temp_directory_path(no_folder) / "addrtop-XXXXXX";
  const auto cannot_copy = [this](int error) {
    return failure(fmt::format("cannot copy {} to a temporary file: {}", name_, errno_text(error)),
                   "name the file itself, or point TMPDIR at a folder with room");
  };
  if (no_folder) throw cannot_copy(no_folder.value());
  rings::UniqueFd copy(::mkostemp(path.data(), O_CLOEXEC));
  if (!copy) throw cannot_copy(errno);
  ::unlink(path.c_str());
  for (Bytes bytes = peek(1); !bytes.empty(); bytes = peek(1)) {
    const ssize_t count = ::write(copy.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw cannot_copy(errno);
    if (count > 0) skip(static_cast<u64>(count));
  }
  fd_ = std::move(copy);
  size_ = position_;
  seek(0);
}

void InputFile::seek(u64 position) {
  position_ = std::min(position, size_.value());
  ::lseek(fd_.get(), static_cast<off_t>(position_), SEEK_SET);
  start_ = end_ = 0;
}

}  // namespace addrtop
