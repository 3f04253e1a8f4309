#pragma once

#include <exception>
#include <optional>
#include <string>
#include <string_view>

#include "model/integers.h"

namespace addrtop {

// Whoever read our output has gone, as `head` does. That is no failure.
class OutputClosed : public std::exception {};

// Text or bytes on their way to a descriptor, in large writes.
class Output {
 public:
  // What a failed write throws: OutputClosed or an Error that is ready for the user, or else
  // rings::WriteError, for a caller that knows the file's name.
  enum class Errors { worded, plain };

  explicit Output(int fd, Errors errors = Errors::worded) : fd_(fd), errors_(errors) {}

  // The bytes that are not written yet, to append to.
  std::string& text() { return text_; }
  [[nodiscard]] u64 size() const { return written_ + text_.size(); }
  void flush();
  void flush_if_large() {
    if (text_.size() >= large) flush();
  }
  void append(std::string_view bytes) {
    text_ += bytes;
    flush_if_large();
  }

  // Whether the descriptor can seek, as overwrite() needs.
  [[nodiscard]] bool can_seek() const;
  void overwrite(u64 offset, std::string_view bytes);

 private:
  static constexpr std::size_t large = std::size_t{64} << 10;

  void write(std::string_view bytes, std::optional<u64> offset) const;

  int fd_;
  Errors errors_;
  std::string text_;
  u64 written_ = 0;
};

}  // namespace addrtop
