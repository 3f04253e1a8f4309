#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "rings/unique_fd.h"

namespace addrtop::marks {

// Closes descriptors on threads that nobody waits for. Whoever sent one chooses how long its last
// close takes, as with SO_LINGER, and a connection holds those that were sent through it.
class Closer {
 public:
  void close(std::vector<rings::UniqueFd> files);
  // An overloaded closer should be given no more, or the threads would pile up.
  [[nodiscard]] bool is_overloaded() const { return *running_ >= most_threads; }

 private:
  static constexpr int most_threads = 16;

  std::shared_ptr<std::atomic<int>> running_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace addrtop::marks
