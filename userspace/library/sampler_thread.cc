#include "library/sampler_thread.h"

#include <csignal>

#include "library/mark_log.h"
#include "model/error.h"
#include "system/launcher.h"
#include "system/time_namespace.h"

namespace addrtop::library {
namespace {

constexpr std::uint32_t rings_tag = 1;
constexpr std::uint32_t doorbell_tag = 2;
constexpr u64 checkpoint_period = 50'000'000;
// Rings wake us only when they fill, so for small batches we look this often.
constexpr u64 prompt_period = 1'000'000;
constexpr std::size_t largest_prompt_batch = 255;

Error out_of_order(const std::string& cause, std::string fix) {
  return failure(Reason::wrong_order, cause, std::move(fix));
}

// A failed write then raises neither SIGPIPE nor SIGXFSZ. Its own crashes still reach the program.
std::thread thread_without_signals(const std::function<void()>& body) {
  sigset_t blocked;
  sigset_t usual;
  ::sigfillset(&blocked);
  for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP})
    ::sigdelset(&blocked, crash);
  ::pthread_sigmask(SIG_SETMASK, &blocked, &usual);
  const auto restore = [](const sigset_t* mask) { ::pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restorer(&usual, restore);
  return std::thread(body);
}

}  // namespace

SamplerThread::SamplerThread(SamplerRequest request)
    : request_(std::move(request)),
      is_prompt_(request_.callback != nullptr && request_.batch <= largest_prompt_batch) {
  adopt_kernel_clock();
  prepare_marks();
  if (!request_.file.empty()) file_.emplace(request_.file, own_job_place());
  loop_->watch(doorbell_.fd(), doorbell_tag);
  thread_ = thread_without_signals([this] { serve(); });
  try {
    call([this] {
      run_.emplace(request_, file_ ? &*file_ : nullptr, gate_, *loop_, [this](const Totals& sum) {
        const std::lock_guard lock(mutex_);
        totals_ = sum;
      });
    });
    // Once unseen, so that no region has the page faults of this code.
    start();
    pause();
    was_started_ = false;
    call([this] {
      attempt([this] { run_->arm(rings_tag); });
      is_armed_ = true;
    });
  } catch (...) {
    quit();
    throw;
  }
}

SamplerThread::~SamplerThread() { quit(); }

void SamplerThread::quit() {
  call([this] {
    is_armed_ = false;
    is_quitting_ = true;
    run_.reset();
  });
  thread_.join();
}

Totals SamplerThread::totals() {
  const std::lock_guard lock(mutex_);
  return totals_;
}

void SamplerThread::start() {
  {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    if (is_finished_) throw out_of_order("the sampler has finished", "make a new one");
    if (!gate_.open()) throw out_of_order("the sampler is running", "pause or stop it first");
    was_started_ = true;
  }
  if (is_prompt_) doorbell_.ring();
}

void SamplerThread::pause() {
  if (gate_.close()) return;
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  throw out_of_order("the sampler is not running", "start it first");
}

void SamplerThread::stop() {
  check_not_in_callback();
  gate_.close();
  {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(was_started_, false) && !failure_)
      throw out_of_order("the sampler is neither running nor paused", "start it first");
  }
  call([this] {
    attempt([this] { run_->checkpoint(Pace::all); });
    run_->check_callback();
  });
}

void SamplerThread::finish() {
  check_not_in_callback();
  {
    const std::lock_guard lock(mutex_);
    gate_.close();
    is_finished_ = true;
    was_started_ = false;
  }
  call([this] {
    is_armed_ = false;
    attempt([this] { run_->finish(); });
    run_->check_callback();
  });
}

Findings SamplerThread::findings() {
  check_not_in_callback();
  if (gate_.is_open()) throw out_of_order("the sampler is running", "stop it first");
  Findings findings;
  call([&] {
    attempt([this] { run_->checkpoint(Pace::all); });
    findings = run_->findings();
  });
  return findings;
}

void SamplerThread::check_not_in_callback() const {
  if (std::this_thread::get_id() == thread_.get_id() || run_->is_delivering_thread()) {
    throw out_of_order("this call waits for the callback, and so cannot come from there",
                       "pause the sampler instead, and do the rest on another thread");
  }
}

void SamplerThread::call(std::function<void()> work) {
  std::unique_lock lock(mutex_);
  std::future<void> done = jobs_.emplace_back(std::move(work)).get_future();
  lock.unlock();
  doorbell_.ring();
  done.get();
}

void SamplerThread::attempt(const std::function<void()>& work) {
  // Only this thread writes it.
  if (failure_) std::rethrow_exception(failure_);
  try {
    try {
      work();
    } catch (const rings::WriteError& error) {
      throw file_.value().write_error(error.code().value());
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    failure_ = std::current_exception();
    is_armed_ = false;
    gate_.close();
    throw;
  }
}

void SamplerThread::serve() {
  ::pthread_setname_np(::pthread_self(), own_thread_name);
  Cadence checkpoints(checkpoint_period);
  while (!is_quitting_) {
    std::unique_lock lock(mutex_);
    if (!jobs_.empty()) {
      std::packaged_task<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      continue;
    }
    lock.unlock();
    const u64 time = now();
    u64 patience =
        is_armed_ ? checkpoints.next() - std::min(time, checkpoints.next()) : ns_per_second;
    if (is_prompt_ && gate_.is_open()) patience = prompt_period;
    try {
      if (!loop_->has_ready()) loop_->wait(std::chrono::nanoseconds(patience));
      const std::uint32_t ready = loop_->take_ready();
      if (is_armed_) attempt([&] { serve_rings(checkpoints, ready); });
    } catch (...) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));  // the next call tells of it
    }
  }
}

void SamplerThread::serve_rings(Cadence& checkpoints, std::uint32_t ready) {
  if (checkpoints.is_due(now()) || is_prompt_) {
    run_->checkpoint(is_prompt_ ? Pace::prompt : Pace::usual);
  } else if ((ready & rings_tag) != 0) {
    run_->drain();
  }
}

}  // namespace addrtop::library
