#pragma once

#include <string>
#include <string_view>

#include "model/integers.h"

namespace addrtop {

// Bytes on their way to a descriptor, in large writes. Failures throw rings::WriteError.
class ByteOutput {
 public:
  explicit ByteOutput(int fd) : fd_(fd) {}

  // Whether the descriptor can seek, as overwrite() needs.
  [[nodiscard]] bool can_seek() const;
  [[nodiscard]] u64 size() const { return written_ + buffer_.size(); }

  void append(std::string_view bytes);
  void overwrite(u64 offset, std::string_view bytes);
  void flush();

 private:
  int fd_;
  std::string buffer_;
  u64 written_ = 0;
};

}  // namespace addrtop
