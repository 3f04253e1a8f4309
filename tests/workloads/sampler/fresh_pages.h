#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <string>

// Memory in which each write is one page fault.
class FreshPages {
 public:
  explicit FreshPages(std::size_t count)
      : size_(count * page),
        start_(static_cast<char*>(
            ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    ::madvise(start_, size_, MADV_NOHUGEPAGE);
  }

  // A sanitizer would add faults of its own, in its shadow memory.
  __attribute__((no_sanitize("address", "thread", "undefined"))) void touch(std::size_t count) {
    for (; count != 0; --count) static_cast<volatile char*>(start_)[page * used_++] = 1;
  }

  [[nodiscard]] char* start() const { return start_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::string filter() const {
    const auto first = reinterpret_cast<std::uintptr_t>(start_);
    return "addr in " + std::to_string(first) + ".." + std::to_string(first + size_);
  }

 private:
  static inline const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));

  std::size_t size_;
  char* start_;
  std::size_t used_ = 0;
};
