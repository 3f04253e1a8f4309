#pragma once

#include <linux/bpf.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <span>

#include "rings/shared_memory.h"

namespace addrtop::rings {

using Record = std::span<const std::byte>;

// Rings share a budget, so that a large host does not lock up a gigabyte.
constexpr std::size_t default_ring_budget = std::size_t{32} << 20;
constexpr std::size_t largest_default_ring = std::size_t{4} << 20;

constexpr std::size_t default_ring_size(std::size_t cpus) {
  constexpr std::size_t smallest = std::size_t{256} << 10;
  return std::clamp(std::bit_floor(default_ring_budget / std::max<std::size_t>(cpus, 1)), smallest,
                    largest_default_ring);
}

// Reads a BPF ring buffer in place. libbpf's reader makes a call and a store for every record.
class BpfRing {
 public:
  static constexpr std::size_t largest_record = std::size_t{64} << 10;

  BpfRing(UniqueFd map, std::size_t size)
      : map_(std::move(map)),
        size_(size),
        consumer_page_(map_.get(), page_size(), SharedMemory::Access::read_write),
        // The kernel offers the data twice in a row, so that no record wraps. Each mapped page
        // counts as resident, so we take only as much of the second copy as a record can reach.
        producer_pages_(map_.get(), page_size() + size + std::min(size, largest_record),
                        SharedMemory::Access::read_only, page_size()),
        data_(producer_pages_.at(page_size())) {}

  [[nodiscard]] int fd() const { return map_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

  // The room that a record takes.
  static constexpr std::size_t footprint(std::size_t payload) {
    return (payload + BPF_RINGBUF_HDR_SZ + 7) & ~std::size_t{7};
  }

  // The room left, which any thread may ask for. The kernel never lets a ring fill entirely.
  [[nodiscard]] std::size_t free_bytes() const {
    const std::uint64_t consumed = consumer().load(std::memory_order_acquire);
    return size_ - 1 - (producer().load(std::memory_order_acquire) - consumed);
  }

  // The position after the last record so far.
  [[nodiscard]] std::uint64_t end() const { return producer().load(std::memory_order_acquire); }

  // Steps through committed records. They point into the ring, and expire with release().
  class Cursor {
   public:
    [[nodiscard]] bool is_done() const { return position_ >= end_; }

    // Empty once there is none.
    Record next() {
      while (!is_done()) {
        const std::byte* header = data_ + (position_ & mask_);
        const std::uint32_t word =
            __atomic_load_n(reinterpret_cast<const std::uint32_t*>(header), __ATOMIC_ACQUIRE);
        if ((word & (BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT)) == 0) [[likely]] {
          position_ += footprint(word);
          prefetch();
          return {header + BPF_RINGBUF_HDR_SZ, word};
        }
        if ((word & BPF_RINGBUF_BUSY_BIT) != 0) {
          end_ = position_;
        } else {
          position_ += footprint(word & ~std::uint32_t{BPF_RINGBUF_DISCARD_BIT});
        }
      }
      return {};
    }

   private:
    friend class BpfRing;
    static constexpr std::size_t prefetch_distance = 2048;
    static constexpr std::size_t line_size = 64;

    // All records are in another CPU's cache. The lines past the end are left to that CPU.
    void prefetch() {
      const std::uint64_t until = std::min(position_ + prefetch_distance, end_);
      for (prefetched_ = std::max(prefetched_, position_); prefetched_ < until;
           prefetched_ += line_size)
        __builtin_prefetch(data_ + (prefetched_ & mask_));
    }

    const std::byte* data_ = nullptr;
    std::size_t mask_ = 0;
    std::uint64_t position_ = 0;
    std::uint64_t prefetched_ = 0;
    std::uint64_t end_ = 0;
  };

  // Over the unread records up to the position `end`, so a busy ring cannot starve the others.
  [[nodiscard]] Cursor cursor(std::uint64_t end) const {
    Cursor cursor;
    cursor.data_ = data_;
    cursor.mask_ = size_ - 1;
    cursor.position_ = consumer().load(std::memory_order_relaxed);
    cursor.end_ = end;
    return cursor;
  }

  // The kernel may at once overwrite all that `cursor` has passed.
  void release(const Cursor& cursor) {
    consumer().store(cursor.position_, std::memory_order_release);
  }

  // Visits the records so far. Each expires when `take` returns.
  template <typename Take>
  void drain(Take&& take) {
    constexpr std::size_t records_at_once = 256;
    for (Cursor records = cursor(end()); !records.is_done(); release(records)) {
      for (std::size_t count = 0; count < records_at_once && !records.is_done(); ++count) {
        if (const Record record = records.next(); !record.empty()) take(record);
      }
    }
  }

 private:
  [[nodiscard]] std::atomic_ref<std::uint64_t> consumer() const {
    return std::atomic_ref(*consumer_page_.at<std::uint64_t>());
  }
  [[nodiscard]] std::atomic_ref<std::uint64_t> producer() const {
    return std::atomic_ref(*producer_pages_.at<std::uint64_t>());
  }

  UniqueFd map_;
  std::size_t size_;
  SharedMemory consumer_page_;
  SharedMemory producer_pages_;
  std::byte* data_;
};

}  // namespace addrtop::rings
