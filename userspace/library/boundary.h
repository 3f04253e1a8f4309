#pragma once

#include <addrtop/base.h>
#include <pthread.h>

#include <mutex>

#include "model/error.h"

// Where the caller's code meets ours: exceptions become codes, and handles survive threads and
// forks.
namespace addrtop::library {

// Keeps the message for addrtop_last_error(). Call it in a catch block.
addrtop_status status_of_current_exception() noexcept;

// A guard for work that reaches no point where a thread can be cancelled, and must be quick.
template <typename Work>
[[gnu::always_inline]] inline addrtop_status quickly_guarded(const Work& work) noexcept {
  try {
    work();
    return ADDRTOP_OK;
  } catch (...) {
    return status_of_current_exception();
  }
}

// The body of an exported function. A cancellation waits, since it would unwind like an exception.
template <typename Work>
addrtop_status guarded(const Work& work) noexcept {
  int state = 0;
  ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  const addrtop_status status = quickly_guarded(work);
  ::pthread_setcancelstate(state, nullptr);
  return status;
}

[[noreturn]] void throw_null(const char* what);

template <typename T>
T& required(T* pointer, const char* what) {
  if (pointer == nullptr) throw_null(what);
  return *pointer;
}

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
