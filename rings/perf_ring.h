#pragma once

#include <linux/perf_event.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>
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

// How a hardware counter's value becomes ns on perf's clock: zero + (count * mult >> shift).
struct TimeConversion {
  std::uint64_t zero = 0;
  std::uint32_t mult = 0;
  std::uint32_t shift = 0;
  // A counter of less than 64 bits is first reduced to cycles + ((count - cycles) & mask).
  std::uint64_t cycles = 0;
  std::uint64_t mask = 0;  // 0 for a full counter
};

// Reads the buffer into which an event's hardware writes by itself.
class AuxRing {
 public:
  using Span = std::span<const std::byte>;

  // `size` is a power of two, and at least two pages. The mapping of `ring` must outlive this.
  // Only a writable mapping keeps the kernel from overwriting what is unread.
  AuxRing(const PerfRing& ring, std::size_t size,
          SharedMemory::Access access = SharedMemory::Access::read_write)
      : control_(&ring.control()), size_(size) {
    const std::size_t offset = page_size() + ring.size();
    control_->aux_offset = offset;
    control_->aux_size = size;
    pages_ = SharedMemory(ring.fd(), size, access, offset);
  }

  [[nodiscard]] std::size_t size() const { return size_; }

  // The bytes that a PERF_RECORD_AUX announces, in place. The second span is empty unless they
  // wrap. Both are valid until they are released.
  [[nodiscard]] std::array<Span, 2> spans(std::uint64_t offset, std::uint64_t size) const {
    // Orders the reads of the data after the kernel's announcement.
    static_cast<void>(head());
    const std::size_t start = offset & (size_ - 1);
    const std::size_t length = std::min<std::uint64_t>(size, size_);
    const std::size_t first = std::min(length, size_ - start);
    return {Span(pages_.at(start), first), Span(pages_.at(), length - first)};
  }

  // The position up to which the kernel has written. Padding moves it without a record.
  [[nodiscard]] std::uint64_t head() const {
    return std::atomic_ref(control_->aux_head).load(std::memory_order_acquire);
  }

  // Gives everything before `end` back to the hardware.
  void release(std::uint64_t end) {
    if (end <= control_->aux_tail) return;
    std::atomic_ref(control_->aux_tail).store(end, std::memory_order_release);
  }

  // The conversion of the hardware's timestamps; none where the kernel does not publish one.
  [[nodiscard]] std::optional<TimeConversion> time_conversion() const {
    const volatile perf_event_mmap_page& page = *control_;
    const std::atomic_ref lock(control_->lock);
    while (true) {
      const std::uint32_t sequence = lock.load(std::memory_order_acquire);
      const bool is_published = page.cap_user_time_zero != 0;
      const TimeConversion conversion{page.time_zero, page.time_mult, page.time_shift,
                                      page.time_cycles,
                                      page.cap_user_time_short != 0 ? page.time_mask : 0};
      std::atomic_thread_fence(std::memory_order_acquire);
      if (sequence % 2 != 0 || lock.load(std::memory_order_relaxed) != sequence) continue;
      return is_published ? std::optional(conversion) : std::nullopt;
    }
  }

 private:
  perf_event_mmap_page* control_;
  std::size_t size_;
  SharedMemory pages_;
};

}  // namespace addrtop::rings
