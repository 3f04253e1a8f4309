#pragma once

#include <addrtop/base.h>
#include <pthread.h>

#include "model/error.h"

// Where exceptions become codes.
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

}  // namespace addrtop::library
