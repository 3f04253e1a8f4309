#pragma once

#include <stdexcept>
#include <string>

#include "analysis/field_value.h"

namespace addrtop {

// Whoever read our output has gone, as `head` does. That is no failure.
class OutputClosed : public std::exception {};

// Text on its way to a descriptor, in large writes.
class Output {
 public:
  explicit Output(int fd) : fd_(fd) {}

  std::string& text() { return text_; }
  void flush();
  void flush_if_large() {
    if (text_.size() >= large) flush();
  }

 private:
  static constexpr std::size_t large = std::size_t{64} << 10;

  int fd_;
  std::string text_;
};

// Appends the cell as people read it. An absent value is a dash.
void append_cell(std::string& out, const Cell& cell);

}  // namespace addrtop
