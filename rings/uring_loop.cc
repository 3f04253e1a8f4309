#include <fcntl.h>
#include <liburing.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <vector>

#include "rings/io_loop.h"
#include "rings/unique_fd.h"

namespace addrtop::rings {
namespace {

class UringLoop final : public IoLoop {
 public:
  UringLoop() {
    // With these flags completions are handled when we wait, not by interrupting a drain.
    int result = io_uring_queue_init(queue_depth, &ring_,
                                     IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);
    if (result == -EINVAL) result = io_uring_queue_init(queue_depth, &ring_, 0);
    if (result < 0) throw_system_error(-result, "io_uring_setup");
    // A seccomp filter may allow the set-up and still refuse to run anything.
    result = io_uring_get_events(&ring_);
    // Multishot polls have no flag of their own, and came with this one.
    if ((ring_.features & IORING_FEAT_RSRC_TAGS) == 0) result = -EOPNOTSUPP;
    if (result < 0) {
      io_uring_queue_exit(&ring_);
      throw_system_error(-result, "io_uring_enter");
    }
  }
  UringLoop(const UringLoop&) = delete;
  UringLoop& operator=(const UringLoop&) = delete;
  ~UringLoop() override { io_uring_queue_exit(&ring_); }

  [[nodiscard]] std::string_view name() const override { return "uring"; }

  void watch(int fd, std::uint32_t tag) override {
    watches_.push_back({fd, tag});
    arm(watches_.size() - 1);
  }

  void submit(IoRequest& request) override {
    io_uring_sqe* entry = next_entry();
    if (request.bytes.empty()) {
      io_uring_prep_fsync(entry, request.fd, IORING_FSYNC_DATASYNC);
    } else {
      io_uring_prep_write(entry, request.fd, request.bytes.data(),
                          static_cast<unsigned>(request.bytes.size()),
                          request.offset.value_or(current_position));
    }
    io_uring_sqe_set_data(entry, &request);
    request.pending = true;
    flush_submissions();
  }

  void wait(std::chrono::nanoseconds timeout) override {
    __kernel_timespec limit{.tv_sec = timeout.count() / 1'000'000'000,
                            .tv_nsec = timeout.count() % 1'000'000'000};
    io_uring_cqe* completion = nullptr;
    const int result = io_uring_submit_and_wait_timeout(&ring_, &completion, 1, &limit, nullptr);
    if (result < 0 && result != -ETIME && result != -EINTR) {
      throw_system_error(-result, "io_uring_enter");
    }
    while (io_uring_peek_cqe(&ring_, &completion) == 0) {
      const std::uint64_t owner = completion->user_data;
      const int outcome = completion->res;
      const bool still_armed = (completion->flags & IORING_CQE_F_MORE) != 0;
      auto* request = static_cast<IoRequest*>(io_uring_cqe_get_data(completion));
      io_uring_cqe_seen(&ring_, completion);
      if ((owner & watch_bit) != 0) {
        on_poll(owner >> 1, outcome, still_armed);
      } else {
        request->result = outcome;
        request->pending = false;
      }
    }
  }

 private:
  struct Watch {
    int fd;
    std::uint32_t tag;
  };

  static constexpr unsigned queue_depth = 256;
  static constexpr std::uint64_t current_position = ~std::uint64_t{0};
  static constexpr std::uint64_t watch_bit = 1;  // never set in a request's address

  void on_poll(std::size_t index, int outcome, bool still_armed) {
    if (outcome < 0 && outcome != -ECANCELED) throw_system_error(-outcome, "io_uring poll");
    mark_ready(watches_[index].tag);
    // A descriptor that hung up would complete again at once, for ever.
    const bool hung_up = outcome > 0 && (outcome & POLLHUP) != 0;
    if (!still_armed && !hung_up) arm(index);
  }

  void arm(std::size_t index) {
    io_uring_sqe* entry = next_entry();
    io_uring_prep_poll_multishot(entry, watches_[index].fd, POLLIN);
    io_uring_sqe_set_data64(entry, index << 1 | watch_bit);
  }

  io_uring_sqe* next_entry() {
    if (io_uring_sq_space_left(&ring_) == 0) flush_submissions();
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    if (entry == nullptr) throw_system_error(EBUSY, "io_uring submission");
    return entry;
  }

  void flush_submissions() {
    int result = -EINTR;
    while (result == -EINTR) result = io_uring_submit(&ring_);
    if (result < 0) throw_system_error(-result, "io_uring_enter");
  }

  io_uring ring_{};
  std::vector<Watch> watches_;
};

// A seccomp filter may kill the caller instead of refusing, as systemd's do by default. Only a
// child can find that out and leave us alive.
bool uring_calls_are_fatal() {
  std::array<int, 2> ends{};
  if (::prctl(PR_GET_SECCOMP) <= 0 || ::pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  const UniqueFd answer(ends[0]);
  UniqueFd childs_end(ends[1]);
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_DUMPABLE, 0);
    io_uring ring{};
    if (io_uring_queue_init(1, &ring, 0) == 0) io_uring_get_events(&ring);
    ::_exit(::write(childs_end.get(), "y", 1) == 1 ? 0 : 1);
  }
  childs_end.reset();
  // Without an answer, epoll is the safe choice.
  if (child < 0) return true;
  char survived = 0;
  const bool has_died = TEMP_FAILURE_RETRY(::read(answer.get(), &survived, 1)) != 1;
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  return has_died;
}

}  // namespace

std::unique_ptr<IoLoop> make_uring_loop() {
  if (uring_calls_are_fatal()) throw_system_error(EPERM, "io_uring_setup");
  return std::make_unique<UringLoop>();
}

}  // namespace addrtop::rings
