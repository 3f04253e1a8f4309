#pragma once

#include <mutex>

#include "library/boundary.h"

// Threads and fork.
namespace addrtop::library {

class HandleOfParent : public std::exception {};

// How often this process and its ancestors have been the child of a fork.
extern unsigned fork_depth;

// Hold it around libpfm4 and any other state of the whole process. A fork waits for it, so that the
// child finds that state whole. Take it after a handle's own lock, if both are needed.
std::unique_lock<std::mutex> lock_process_state();

// The base of each opaque struct.
class Handle {
 public:
  // A child shares its descriptors with the parent, and would start and stop the parent's events.
  [[nodiscard]] bool is_of_parent() const { return depth_ != fork_depth; }

  [[nodiscard]] std::unique_lock<std::mutex> lock() {
    if (is_of_parent()) throw HandleOfParent();
    return std::unique_lock(mutex_);
  }

  // If another thread was inside it at the fork, it may be half changed, and is better leaked.
  [[nodiscard]] bool may_be_deleted() {
    return !is_of_parent() || std::unique_lock(mutex_, std::try_to_lock).owns_lock();
  }

 private:
  std::mutex mutex_;
  unsigned depth_ = fork_depth;
};

}  // namespace addrtop::library
