#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <thread>

namespace addrtop {

// Makes calls that may block for a thread that must not. It starts with the first errand, and the
// destructor waits for the last.
class ErrandThread {
 public:
  ErrandThread() = default;
  ErrandThread(const ErrandThread&) = delete;
  ErrandThread& operator=(const ErrandThread&) = delete;
  ~ErrandThread();

  // Whether an errand is still running, and so may use its data.
  [[nodiscard]] bool is_busy() const { return is_busy_; }
  // Returns whether `errand` has ended within `patience`, without an exception. The thread must not
  // be busy. Where no thread can be started, the caller runs the errand itself.
  bool run(std::function<void()> errand, std::chrono::nanoseconds patience);

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> errand_;
  std::atomic<bool> is_busy_ = false;
  bool has_failed_ = false;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace addrtop
