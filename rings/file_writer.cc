#include "rings/file_writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace addrtop::rings {
namespace {

constexpr std::chrono::seconds completion_wait{1};

bool is_regular_file(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && ::lseek(fd, 0, SEEK_CUR) == 0;
}

}  // namespace

FileWriter::FileWriter(IoLoop* loop, int fd)
    : own_loop_(loop == nullptr ? make_epoll_loop() : nullptr),
      loop_(loop == nullptr ? *own_loop_ : *loop),
      fd_(fd),
      seekable_(is_regular_file(fd)) {
  for (Block& block : blocks_) block.bytes.reserve(block_size);
}

FileWriter::~FileWriter() {
  const auto is_pending = [](const Block& block) { return block.request.pending; };
  try {
    // The kernel or the writing thread may still be reading our blocks.
    while (sync_.pending || std::ranges::any_of(blocks_, is_pending)) loop_.wait(completion_wait);
  } catch (const std::system_error&) {
    // A loop that cannot wait completes nothing more.
  }
}

void FileWriter::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto part = bytes.first(std::min(bytes.size(), block_size - current_->bytes.size()));
    current_->bytes.insert(current_->bytes.end(), part.begin(), part.end());
    size_ += part.size();
    bytes = bytes.subspan(part.size());
    if (current_->bytes.size() == block_size) send_current_block();
  }
}

void FileWriter::flush() {
  if (!current_->bytes.empty()) send_current_block();
  flushed_size_ = size_;
  advance();
}

void FileWriter::advance() {
  if (own_loop_) own_loop_->wait({});
  for (Block& block : blocks_) advance_block(block);
  advance_sync();
}

void FileWriter::finish() {
  flush();
  while (written_size() < size_ || sync_.pending) wait_and_advance();
}

void FileWriter::send_current_block() {
  // A pipe has no offsets, so its writes must not overtake each other.
  while (!seekable_ && written_size() < sent_size_) wait_and_advance();
  current_->request = {.fd = fd_,
                       .bytes = current_->bytes,
                       .offset = seekable_ ? std::optional(sent_size_) : std::nullopt};
  current_->in_flight = true;
  sent_size_ += current_->bytes.size();
  loop_.submit(current_->request);

  // The first free block, so that a disk that keeps up leaves most of them untouched.
  advance();
  while ((current_ = std::ranges::find(blocks_, false, &Block::in_flight)) == blocks_.end()) {
    wait_and_advance();
  }
}

void FileWriter::advance_block(Block& block) {
  IoRequest& request = block.request;
  if (!block.in_flight || request.pending) return;
  if (request.result == 0) throw WriteError(ENOSPC);
  if (request.result < 0 && request.result != -EINTR && request.result != -EAGAIN) {
    throw WriteError(-request.result);
  }
  const auto written = static_cast<std::size_t>(std::max(request.result, 0L));
  request.bytes = request.bytes.subspan(written);
  if (request.offset) *request.offset += written;
  if (request.bytes.empty()) {
    block.in_flight = false;
    block.bytes.clear();
  } else {
    loop_.submit(request);
  }
}

void FileWriter::advance_sync() {
  if (!seekable_ || sync_.pending) return;
  const bool interrupted = sync_.result == -EINTR;
  // EINVAL is a file system that has nothing to sync.
  if (sync_.result < 0 && !interrupted && sync_.result != -EINVAL) {
    throw WriteError(-sync_.result);
  }
  if (!interrupted && (synced_size_ >= flushed_size_ || written_size() < flushed_size_)) return;
  synced_size_ = written_size();
  sync_ = {.fd = fd_, .bytes = {}, .offset = {}};
  loop_.submit(sync_);
}

void FileWriter::wait_and_advance() {
  loop_.wait(completion_wait);
  advance();
}

// The length of the file up to its first hole.
std::uint64_t FileWriter::written_size() const {
  std::uint64_t written = sent_size_;
  for (const Block& block : blocks_) {
    if (block.in_flight) written = std::min(written, block.request.offset.value_or(0));
  }
  return written;
}

}  // namespace addrtop::rings
