#pragma once

#include <linux/perf_event.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "rings/shared_memory.h"

namespace addrtop::rings {

// Reads a perf event's own ring.
class PerfRing {
 public:
  // `size` is a power of two, and at least a page.
  PerfRing(UniqueFd event, std::size_t size)
      : event_(std::move(event)),
        size_(size),
        pages_(event_.get(), page_size() + size, SharedMemory::Access::read_write),
        data_(pages_.at(page_size())) {}

  [[nodiscard]] int fd() const { return event_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] perf_event_mmap_page& control() const { return *pages_.at<perf_event_mmap_page>(); }

  // The position up to which the kernel has written.
  [[nodiscard]] std::uint64_t head() const {
    return std::atomic_ref(control().data_head).load(std::memory_order_acquire);
  }

  // Hands `sink` each record, header included. The record expires when `sink` returns.
  template <typename Sink>
  void drain(Sink&& sink) {
    drain_until(head(), sink);
  }

  // Hands `sink` only the records before `end`, which is an earlier result of head().
  template <typename Sink>
  void drain_until(std::uint64_t end, Sink&& sink) {
    std::uint64_t tail = control().data_tail;
    while (tail < end) {
      const std::size_t offset = tail & (size_ - 1);
      const std::size_t length = reinterpret_cast<const perf_event_header*>(data_ + offset)->size;
      sink(contiguous(offset, length));
      tail += length;
    }
    std::atomic_ref(control().data_tail).store(tail, std::memory_order_release);
  }

 private:
  // Unlike a BPF ring, this one is mapped once, so a record can wrap.
  std::span<const std::byte> contiguous(std::size_t offset, std::size_t length) {
    if (offset + length <= size_) return {data_ + offset, length};
    wrapped_.assign(data_ + offset, data_ + size_);
    wrapped_.insert(wrapped_.end(), data_, data_ + (offset + length - size_));
    return wrapped_;
  }

  UniqueFd event_;
  std::size_t size_;
  SharedMemory pages_;
  std::byte* data_;
  std::vector<std::byte> wrapped_;
};

}  // namespace addrtop::rings
