#pragma once

#include <array>
#include <system_error>
#include <vector>

#include "rings/io_loop.h"

namespace addrtop::rings {

class WriteError : public std::system_error {
 public:
  explicit WriteError(long error)
      : system_error(static_cast<int>(error), std::generic_category()) {}
};

// Appends to a file through an IoLoop, from a fixed set of staging blocks. Only when all of them
// are on their way does append() wait. A failed write throws WriteError from a later call.
class FileWriter {
 public:
  static constexpr std::size_t block_size = std::size_t{128} << 10;

  FileWriter(IoLoop& loop, int fd) : FileWriter(&loop, fd) {}
  // If `loop` is null, the writer has one of its own, and may pass from thread to thread.
  FileWriter(IoLoop* loop, int fd);
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;
  ~FileWriter();

  void append(std::span<const std::byte> bytes);
  // Sends everything appended so far toward the disk, without waiting for it.
  void flush();
  // Takes in completions and starts what they allow. Call it after the loop has waited.
  void advance();
  // Returns when everything is on the disk.
  void finish();

  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  struct Block {
    std::vector<std::byte> bytes;
    IoRequest request;
    bool in_flight = false;
  };

  void send_current_block();
  void advance_block(Block& block);
  void advance_sync();
  void wait_and_advance();
  [[nodiscard]] std::uint64_t written_size() const;

  std::unique_ptr<IoLoop> own_loop_;
  IoLoop& loop_;
  int fd_;
  bool seekable_;
  std::array<Block, 32> blocks_;
  Block* current_ = blocks_.data();
  std::uint64_t size_ = 0;
  std::uint64_t sent_size_ = 0;
  std::uint64_t flushed_size_ = 0;  // what the caller wants on the disk
  std::uint64_t synced_size_ = 0;   // what the syncs submitted so far cover
  IoRequest sync_;
};

}  // namespace addrtop::rings
