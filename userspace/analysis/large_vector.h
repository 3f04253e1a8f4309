#pragma once

#include <sys/mman.h>

#include <new>
#include <vector>

namespace addrtop {

// Asks for huge pages for a large array. With millions of keys, faults and TLB misses on small
// pages would take half the time.
template <typename T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <typename Other>
  explicit HugePageAllocator(const HugePageAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    void* memory = ::operator new(count * sizeof(T), alignment_for(count));
    if (is_large(count)) ::madvise(memory, count * sizeof(T), MADV_HUGEPAGE);
    return static_cast<T*>(memory);
  }

  void deallocate(T* memory, std::size_t count) { ::operator delete(memory, alignment_for(count)); }

  bool operator==(const HugePageAllocator&) const = default;

 private:
  static constexpr std::size_t huge_page = std::size_t{2} << 20;

  static bool is_large(std::size_t count) { return count * sizeof(T) >= 4 * huge_page; }
  static std::align_val_t alignment_for(std::size_t count) {
    return std::align_val_t{is_large(count) ? huge_page : alignof(T)};
  }
};

template <typename T>
using LargeVector = std::vector<T, HugePageAllocator<T>>;

}  // namespace addrtop
