#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "formats/bytes.h"
#include "rings/unique_fd.h"

namespace addrtop {

// A file or a pipe, read forward through a window.
class InputFile {
 public:
  // The path "-" is standard input.
  explicit InputFile(const std::string& path);

  // The file's name, for messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] u64 position() const { return position_; }
  // The file's size; none for a pipe.
  [[nodiscard]] std::optional<u64> size() const { return size_; }

  // All that is buffered, which is at least `size` bytes unless the file ends first. Valid until
  // the next peek.
  Bytes peek(std::size_t size) {
    if (end_ - start_ < size) refill(size);
    return Bytes(window_).subspan(start_, end_ - start_);
  }

  // Skips `size` bytes, and returns whether the file had that many.
  bool skip(u64 size);

  // Makes a pipe end here, also for another thread that waits for it.
  void hang_up() { is_hung_up_ = true; }

  // Copies a pipe, of which nothing has been skipped yet, to a temporary file.
  void make_seekable();
  void seek(u64 position);

 private:
  void refill(std::size_t size);
  bool wait_for_pipe();

  std::string name_;
  rings::UniqueFd fd_;
  std::optional<u64> size_;
  std::vector<std::byte> window_;
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  u64 position_ = 0;
  std::atomic<bool> is_hung_up_ = false;
};

}  // namespace addrtop
