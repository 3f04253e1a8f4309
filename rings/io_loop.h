#pragma once

#include <sys/eventfd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "rings/unique_fd.h"

namespace addrtop::rings {

// One write or sync. It must stay in place while `pending`.
struct IoRequest {
  int fd = -1;
  std::span<const std::byte> bytes;     // empty for a sync
  std::optional<std::uint64_t> offset;  // none for a pipe
  bool pending = false;
  long result = 0;  // bytes written, or a negative errno
};

// Waits on descriptors and on writes at once. It calls nobody back, so code that it woke may
// wait on it again. One thread uses it.
class IoLoop {
 public:
  virtual ~IoLoop() = default;
  [[nodiscard]] virtual std::string_view name() const = 0;

  // Each time that `fd` signals new input, `tag`'s bits are set in what take_ready() returns.
  virtual void watch(int fd, std::uint32_t tag) = 0;
  virtual void submit(IoRequest& request) = 0;
  // Returns when something signalled or completed, or after `timeout`.
  virtual void wait(std::chrono::nanoseconds timeout) = 0;

  [[nodiscard]] bool has_ready() const { return ready_ != 0; }
  std::uint32_t take_ready() { return std::exchange(ready_, 0); }

 protected:
  void mark_ready(std::uint32_t tag) { ready_ |= tag; }

 private:
  std::uint32_t ready_ = 0;
};

// Makes a loop on io_uring. Throws std::system_error where that is forbidden or missing.
std::unique_ptr<IoLoop> make_uring_loop();
std::unique_ptr<IoLoop> make_epoll_loop();

// Lets another thread wake an IoLoop that watches fd(). Every ring signals anew, so nobody needs
// to read it.
class Doorbell {
 public:
  [[nodiscard]] int fd() const { return fd_.get(); }
  void ring() const { ::eventfd_write(fd_.get(), 1); }

 private:
  UniqueFd fd_ = checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
};

}  // namespace addrtop::rings
