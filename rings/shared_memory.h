#pragma once

#include <sys/mman.h>

#include <cstddef>

#include "rings/unique_fd.h"

namespace addrtop::rings {

inline std::size_t page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

// Owns a shared mapping of a kernel object.
class SharedMemory {
 public:
  enum class Access { read_only, read_write };

  SharedMemory() noexcept = default;
  SharedMemory(int fd, std::size_t size, Access access, std::size_t offset = 0) : size_(size) {
    const int protection = access == Access::read_write ? PROT_READ | PROT_WRITE : PROT_READ;
    void* start = ::mmap(nullptr, size, protection, MAP_SHARED, fd, static_cast<off_t>(offset));
    if (start == MAP_FAILED) throw_system_error(errno, "mmap");
    start_ = static_cast<std::byte*>(start);
  }
  SharedMemory(SharedMemory&& other) noexcept
      : start_(std::exchange(other.start_, nullptr)), size_(other.size_) {}
  SharedMemory& operator=(SharedMemory&& other) noexcept {
    std::swap(start_, other.start_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~SharedMemory() {
    if (start_ != nullptr) ::munmap(start_, size_);
  }

  template <typename T = std::byte>
  [[nodiscard]] T* at(std::size_t offset = 0) const noexcept {
    return reinterpret_cast<T*>(start_ + offset);
  }

 private:
  std::byte* start_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace addrtop::rings
