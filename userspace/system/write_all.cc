#include "system/write_all.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace addrtop {

int write_all(int fd, std::string_view bytes, std::optional<u64> offset) {
  while (!bytes.empty()) {
    const ssize_t count =
        offset ? ::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(*offset))
               : ::write(fd, bytes.data(), bytes.size());
    if (count == 0) return ENOSPC;
    if (count > 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
      if (offset) *offset += static_cast<u64>(count);
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace addrtop
