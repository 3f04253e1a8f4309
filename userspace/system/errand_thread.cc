#include "system/errand_thread.h"

#include <system_error>

namespace addrtop {

ErrandThread::~ErrandThread() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

bool ErrandThread::run(std::function<void()> errand, std::chrono::nanoseconds patience) {
  try {
    if (!thread_.joinable()) thread_ = std::thread(&ErrandThread::work, this);
  } catch (const std::system_error&) {
    errand();
    return true;
  }
  std::unique_lock lock(mutex_);
  errand_ = std::move(errand);
  is_busy_ = true;
  changed_.notify_all();
  return changed_.wait_for(lock, patience, [this] { return !is_busy_; }) && !has_failed_;
}

void ErrandThread::work() {
  ::pthread_setname_np(::pthread_self(), "addrtop-errand");
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return is_busy_ || is_closing_; });
    if (is_closing_) return;
    lock.unlock();
    bool has_failed = false;
    try {
      errand_();
    } catch (const std::exception&) {
      has_failed = true;
    }
    lock.lock();
    has_failed_ = has_failed;
    is_busy_ = false;
    changed_.notify_all();
  }
}

}  // namespace addrtop
