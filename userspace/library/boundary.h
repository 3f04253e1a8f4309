#pragma once

#include <addrtop/base.h>
#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

#include "counting/scope.h"
#include "model/error.h"

// Where a caller meets the library: its handles and structs are checked, and exceptions become
// codes.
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

// The lock for libpfm4 and any other state of the whole process. A fork waits for it, so that the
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

// The caller's structs, which may come from an older or a newer header than ours.

// The size in the struct's first version. Specialize it when a struct first grows.
template <typename Struct>
constexpr std::size_t least_size = sizeof(Struct);

[[noreturn]] void throw_wrong_size(const char* what, std::size_t size);
[[noreturn]] void throw_too_short(const char* what, std::size_t capacity, std::size_t needed);

template <typename Struct>
std::size_t checked_size(const Struct* given, const char* what) {
  // No struct will grow beyond this, so a larger size was never set.
  constexpr std::size_t largest = 4096;
  const std::size_t size = required(given, what).size;
  if (size < least_size<Struct> || size > largest || size % alignof(Struct) != 0) {
    throw_wrong_size(what, size);
  }
  return size;
}

// What an older caller lacks is 0. What a newer one has must be, or we would ignore a request.
template <typename Struct>
Struct copy_in(const Struct* given, const char* what) {
  const std::size_t size = checked_size(given, what);
  const std::size_t known = std::min(size, sizeof(Struct));
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
    throw usage_error(std::string(what) + " sets members that this version of the library lacks",
                      "leave them 0, or install a newer libaddrtop");
  }
  Struct copy{};
  std::memcpy(&copy, given, known);
  return copy;
}

// An array to fill, whose first element gives the size of all.
template <typename Struct>
class SizedArray {
 public:
  SizedArray(Struct* first, const char* what)
      : bytes_(reinterpret_cast<char*>(first)), stride_(checked_size(first, what)) {}

  [[nodiscard]] Struct get(std::size_t index) const {
    Struct value{};
    std::memcpy(&value, bytes_ + index * stride_, std::min(stride_, sizeof value));
    return value;
  }

  // Members that we do not know become 0.
  [[gnu::always_inline]] void put(std::size_t index, Struct value) const {
    value.size = static_cast<uint32_t>(stride_);
    char* place = bytes_ + index * stride_;
    if (stride_ == sizeof value) {
      *reinterpret_cast<Struct*>(place) = value;
    } else {
      put_resized(place, Struct(value));
    }
  }

 private:
  [[gnu::noinline]] void put_resized(char* place, const Struct& value) const {
    std::memset(place, 0, stride_);
    std::memcpy(place, &value, std::min(stride_, sizeof value));
  }

  char* bytes_;
  std::size_t stride_;
};

// The body of a list function.
template <typename Struct>
void copy_out(const std::vector<Struct>& items, Struct* array, std::size_t capacity,
              std::size_t* count) {
  required(count, "the pointer to the count") = items.size();
  if (capacity == 0) return;
  const SizedArray out(array, "the array");
  for (std::size_t i = 0; i < std::min(capacity, items.size()); ++i) out.put(i, items[i]);
}

// Checks the caller's target, which may be null, against this host.
counting::Scope scope_of(const addrtop_target* given);

}  // namespace addrtop::library
