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
  // So many samples, and a copy of them, fit the first-level cache.
  static constexpr std::size_t batch_records = 128;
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

  // Visits the records that were committed when the call began, so a busy ring cannot starve the
  // others. `end_batch` follows at most `batch_records` calls of `take`, and the records, which
  // point into the ring, expire when it returns.
  template <typename Take, typename EndBatch>
  void drain(Take&& take, EndBatch&& end_batch) {
    const std::uint64_t end = producer().load(std::memory_order_acquire);
    const std::byte* const data = data_;
    const std::size_t mask = size_ - 1;
    std::uint64_t position = consumer().load(std::memory_order_relaxed);
    for (bool busy = false; position < end && !busy;) {
      for (std::size_t count = 0; position < end && count < batch_records; ++count) {
        // Each header leads to the next, and all are in another CPU's cache.
        if (position + prefetch_distance < end) {
          const std::byte* ahead = data + ((position + prefetch_distance) & mask);
          __builtin_prefetch(ahead);
          __builtin_prefetch(ahead + 64);
        }
        const std::byte* header = data + (position & mask);
        const std::uint32_t word =
            __atomic_load_n(reinterpret_cast<const std::uint32_t*>(header), __ATOMIC_ACQUIRE);
        busy = (word & BPF_RINGBUF_BUSY_BIT) != 0;
        if (busy) break;
        const std::size_t length = word & ~std::uint32_t{BPF_RINGBUF_DISCARD_BIT};
        if (length == word) take(Record(header + BPF_RINGBUF_HDR_SZ, length));
        position += footprint(length);
      }
      end_batch();
      // The kernel may overwrite all before this position as soon as it sees it.
      consumer().store(position, std::memory_order_release);
    }
  }

  // The same for a reader that is done with each record when `take` returns.
  template <typename Take>
  void drain(Take&& take) {
    drain(take, [] {});
  }

 private:
  static constexpr std::size_t prefetch_distance = 2048;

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
