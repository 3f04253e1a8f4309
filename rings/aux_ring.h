#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "rings/perf_ring.h"

namespace addrtop::rings {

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
  AuxRing(const PerfRing& ring, std::size_t size) : control_(&ring.control()), size_(size) {
    const std::size_t offset = page_size() + ring.size();
    control_->aux_offset = offset;
    control_->aux_size = size;
    // Only a writable mapping keeps the kernel from overwriting what is unread.
    pages_ = SharedMemory(ring.fd(), size, SharedMemory::Access::read_write, offset);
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
