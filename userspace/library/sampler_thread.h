#pragma once

#include <deque>
#include <future>
#include <thread>

#include "library/sampler_run.h"
#include "rings/io_loop.h"

namespace addrtop::library {

// A run on a thread of its own, which takes no signals. Any thread may call all of this.
class SamplerThread {
 public:
  explicit SamplerThread(SamplerRequest request);
  ~SamplerThread();

  [[nodiscard]] const addrtop_sampler_description& description() const {
    return run_->description();
  }
  [[nodiscard]] Totals totals();

  void start();
  void pause();
  // The three calls below wait for the thread, and so are refused in the callback.
  void stop();
  void finish();
  [[nodiscard]] Findings findings();
  void check_not_in_callback() const;

 private:
  void serve();
  void serve_rings(Cadence& checkpoints, std::uint32_t ready);
  void call(std::function<void()> work);
  // The first failure of a delivery ends the run, and is thrown again by each later call.
  void attempt(const std::function<void()>& work);
  void quit();

  SamplerRequest request_;
  bool is_prompt_;
  std::optional<OutputFile> file_;
  Gate gate_;
  rings::Doorbell doorbell_;
  std::unique_ptr<rings::IoLoop> loop_ = rings::make_epoll_loop();
  std::optional<SamplerRun> run_;
  bool is_armed_ = false;
  bool is_quitting_ = false;

  std::mutex mutex_;  // for these five; never held during a callback
  std::deque<std::packaged_task<void()>> jobs_;
  Totals totals_;
  std::exception_ptr failure_;
  bool was_started_ = false;  // since the last stop
  bool is_finished_ = false;

  std::thread thread_;
};

}  // namespace addrtop::library
