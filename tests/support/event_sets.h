#pragma once

#include <addrtop/addrtop.h>

#include <string>
#include <vector>

#include "support/catch.h"

#define REQUIRE_OK(call)                 \
  do {                                   \
    const addrtop_status status_ = call; \
    INFO(addrtop_last_error());          \
    REQUIRE(status_ == ADDRTOP_OK);      \
  } while (false)

namespace test {

inline std::vector<addrtop_count> blank_counts(std::size_t size) {
  std::vector<addrtop_count> counts(size);
  counts[0].size = sizeof(addrtop_count);
  return counts;
}

// An event set of the C interface, which a failing test does not leave running.
class OwnedSet {
 public:
  explicit OwnedSet(const std::string& names, std::uint32_t kind = ADDRTOP_TARGET_THREADS,
                    const std::vector<std::uint32_t>& ids = {}, std::uint32_t flags = 0) {
    const addrtop_target target{sizeof target, kind, ids.data(), ids.size()};
    REQUIRE_OK(addrtop_event_set_create(&target, flags, &set_));
    if (!names.empty()) REQUIRE_OK(addrtop_event_set_add(set_, names.c_str()));
  }
  OwnedSet(const OwnedSet&) = delete;
  OwnedSet& operator=(const OwnedSet&) = delete;
  ~OwnedSet() { addrtop_event_set_destroy(set_); }

  operator addrtop_event_set*() const { return set_; }

  [[nodiscard]] std::size_t size() const {
    std::size_t names = 0;
    REQUIRE_OK(addrtop_event_set_size(set_, &names));
    return names;
  }

  [[nodiscard]] std::vector<addrtop_count> read() const {
    std::vector<addrtop_count> counts = blank_counts(size());
    REQUIRE_OK(addrtop_event_set_read(set_, counts.data(), counts.size()));
    return counts;
  }

 private:
  addrtop_event_set* set_ = nullptr;
};

}  // namespace test
