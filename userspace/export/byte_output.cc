#include "export/byte_output.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "rings/file_writer.h"

namespace addrtop {
namespace {

constexpr std::size_t large_write = std::size_t{256} << 10;

[[noreturn]] void throw_write_error() { throw rings::WriteError(errno); }

}  // namespace

bool ByteOutput::can_seek() const {
  return ::lseek(fd_, 0, SEEK_CUR) == static_cast<off_t>(written_) &&
         (::fcntl(fd_, F_GETFL) & O_APPEND) == 0;
}

void ByteOutput::append(std::string_view bytes) {
  buffer_ += bytes;
  if (buffer_.size() >= large_write) flush();
}

void ByteOutput::overwrite(u64 offset, std::string_view bytes) {
  flush();
  if (::pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset)) != std::ssize(bytes))
    throw_write_error();
}

void ByteOutput::flush() {
  for (std::string_view rest = buffer_; !rest.empty();) {
    const ssize_t count = ::write(fd_, rest.data(), rest.size());
    if (count >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd writable{fd_, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      throw_write_error();
    }
  }
  written_ += buffer_.size();
  buffer_.clear();
}

}  // namespace addrtop
