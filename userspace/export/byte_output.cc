#include "export/byte_output.h"

#include <fcntl.h>
#include <unistd.h>

#include "rings/file_writer.h"
#include "system/write_all.h"

namespace addrtop {
namespace {

constexpr std::size_t large_write = std::size_t{256} << 10;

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
  if (const int error = write_all(fd_, bytes, offset); error != 0) throw rings::WriteError(error);
}

void ByteOutput::flush() {
  if (const int error = write_all(fd_, buffer_); error != 0) throw rings::WriteError(error);
  written_ += buffer_.size();
  buffer_.clear();
}

}  // namespace addrtop
