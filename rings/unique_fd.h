#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace addrtop::rings {

class UniqueFd {
 public:
  UniqueFd() noexcept = default;
  explicit UniqueFd(int fd) noexcept : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    other.reset();
    return *this;
  }
  ~UniqueFd() { reset(); }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }
  void reset() noexcept {
    if (fd_ >= 0) ::close(std::exchange(fd_, -1));
  }

 private:
  int fd_ = -1;
};

[[noreturn]] inline void throw_system_error(int error, const char* call) {
  throw std::system_error(error, std::generic_category(), call);
}

// Takes the result of a call that returns a descriptor or sets errno.
inline UniqueFd checked_fd(long result, const char* call) {
  if (result < 0) throw_system_error(errno, call);
  return UniqueFd(static_cast<int>(result));
}

}  // namespace addrtop::rings
