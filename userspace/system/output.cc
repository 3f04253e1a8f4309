#include "system/output.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "model/error.h"
#include "rings/file_writer.h"

namespace addrtop {
namespace {

// Writes all bytes, despite short or interrupted writes and a full pipe. Returns 0 or an errno.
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

}  // namespace

void Output::write(std::string_view bytes, std::optional<u64> offset) const {
  const int error = write_all(fd_, bytes, offset);
  if (error == 0) return;
  if (errors_ == Errors::plain) throw rings::WriteError(error);
  if (error == EPIPE) throw OutputClosed();
  throw failure("cannot write the output: " + errno_text(error), "make room, or send it elsewhere");
}

void Output::flush() {
  write(text_, {});
  written_ += text_.size();
  text_.clear();
}

bool Output::can_seek() const {
  return ::lseek(fd_, 0, SEEK_CUR) == static_cast<off_t>(written_) &&
         (::fcntl(fd_, F_GETFL) & O_APPEND) == 0;
}

void Output::overwrite(u64 offset, std::string_view bytes) {
  flush();
  write(bytes, offset);
}

}  // namespace addrtop
