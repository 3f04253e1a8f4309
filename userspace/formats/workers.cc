#include "formats/workers.h"

namespace addrtop {

std::future<void> Workers::start(std::packaged_task<void()> job) {
  std::future<void> result = job.get_future();
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(job));
  }
  changed_.notify_one();
  try {
    if (threads_.size() < most_threads_)
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  } catch (const std::system_error&) {
    most_threads_ = 0;
  }
  return result;
}

void Workers::finish(std::future<void>& job) {
  while (job.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    std::unique_lock lock(mutex_);
    if (!run_oldest(lock)) break;
  }
  job.get();
}

void Workers::work(const std::stop_token& stop) {
  for (std::unique_lock lock(mutex_); !stop.stop_requested(); run_oldest(lock))
    changed_.wait(lock, stop, [this] { return !waiting_.empty(); });
}

bool Workers::run_oldest(std::unique_lock<std::mutex>& lock) {
  if (waiting_.empty()) return false;
  std::packaged_task<void()> job = std::move(waiting_.front());
  waiting_.pop_front();
  lock.unlock();
  job();
  lock.lock();
  return true;
}

}  // namespace addrtop
