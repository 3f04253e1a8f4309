#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace addrtop {

// Runs jobs for one owning thread, which lends a hand whenever it would have to wait. So the jobs
// get done even if no thread can be started.
class Workers {
 public:
  // Threads start as jobs arrive.
  explicit Workers(unsigned most_threads) : most_threads_(most_threads) {}

  std::future<void> start(std::packaged_task<void()> job);
  // Waits for a job, and throws what it threw.
  void finish(std::future<void>& job);

 private:
  void work(const std::stop_token& stop);
  // Runs the oldest waiting job, and returns whether there was one. `lock` is released meanwhile.
  bool run_oldest(std::unique_lock<std::mutex>& lock);

  unsigned most_threads_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::packaged_task<void()>> waiting_;
  std::vector<std::jthread> threads_;  // last, so that running jobs end before the rest goes
};

}  // namespace addrtop
