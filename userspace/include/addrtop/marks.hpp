// Names for a program's phases and memory, each for the life of an object. marks.h has the details.
// These never throw: a mark that fails is left out, and addrtop_last_error() says why.
#ifndef ADDRTOP_MARKS_HPP
#define ADDRTOP_MARKS_HPP

#include <addrtop/marks.h>

#include <addrtop/base.hpp>

namespace addrtop {
inline namespace v1 {

class Region {
 public:
  explicit Region(const char* name, std::uint32_t flags = 0) noexcept
      : flags_(flags), is_marked_(addrtop_region_begin(name, flags) == ADDRTOP_OK) {}
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() {
    if (is_marked_) addrtop_region_end(flags_);
  }

  [[nodiscard]] bool is_marked() const noexcept { return is_marked_; }

 private:
  std::uint32_t flags_;
  bool is_marked_;
};

class NamedRange {
 public:
  NamedRange(const void* start, std::size_t length, const char* name) noexcept
      : start_(addrtop_range_begin(start, length, name) == ADDRTOP_OK ? start : nullptr) {}
  NamedRange(NamedRange&& other) noexcept : start_(std::exchange(other.start_, nullptr)) {}
  NamedRange& operator=(NamedRange&& other) noexcept {
    std::swap(start_, other.start_);
    return *this;
  }
  ~NamedRange() {
    if (is_marked()) addrtop_range_end(start_);
  }

  [[nodiscard]] bool is_marked() const noexcept { return start_ != nullptr; }

 private:
  const void* start_;
};

}  // namespace v1
}  // namespace addrtop

#endif
