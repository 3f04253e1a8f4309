#include <sys/epoll.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "rings/io_loop.h"

namespace addrtop::rings {
namespace {

long perform(const IoRequest& request) {
  long result = 0;
  if (request.bytes.empty()) {
    result = ::fdatasync(request.fd);
  } else if (request.offset) {
    result = ::pwrite(request.fd, request.bytes.data(), request.bytes.size(),
                      static_cast<off_t>(*request.offset));
  } else {
    result = ::write(request.fd, request.bytes.data(), request.bytes.size());
  }
  return result < 0 ? -errno : result;
}

// Files are always "ready" to epoll, so a thread does the writing and a slow disk stops no drain.
class EpollLoop final : public IoLoop {
 public:
  EpollLoop() { watch(completions_.fd(), 0); }

  [[nodiscard]] std::string_view name() const override { return "epoll"; }

  void watch(int fd, std::uint32_t tag) override {
    epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u32 = tag}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
      throw_system_error(errno, "epoll_ctl");
    }
  }

  void submit(IoRequest& request) override {
    if (!writer_.joinable()) {
      writer_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
    }
    const std::lock_guard lock(mutex_);
    queued_.push_back(&request);
    request.pending = true;
    has_work_.notify_one();
  }

  void wait(std::chrono::nanoseconds timeout) override {
    std::array<epoll_event, 64> events{};
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
    const int count =
        ::epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(milliseconds));
    if (count < 0 && errno != EINTR) throw_system_error(errno, "epoll_wait");
    for (int i = 0; i < count; ++i) mark_ready(events[static_cast<std::size_t>(i)].data.u32);

    const std::lock_guard lock(mutex_);
    for (const auto& [request, result] : finished_) {
      request->result = result;
      request->pending = false;
    }
    finished_.clear();
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_work_.wait(lock, stop, [this] { return !queued_.empty(); })) {
      IoRequest* request = queued_.front();
      queued_.pop_front();
      lock.unlock();
      const long result = perform(*request);
      lock.lock();
      finished_.emplace_back(request, result);
      completions_.ring();
    }
  }

  UniqueFd epoll_ = checked_fd(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
  Doorbell completions_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<IoRequest*> queued_;
  std::vector<std::pair<IoRequest*, long>> finished_;
  std::jthread writer_;
};

}  // namespace

std::unique_ptr<IoLoop> make_epoll_loop() { return std::make_unique<EpollLoop>(); }

}  // namespace addrtop::rings
