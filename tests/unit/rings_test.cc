#include <fcntl.h>

#include <thread>

#include "rings/bpf_ring.h"
#include "rings/file_writer.h"
#include "rings/io_loop.h"
#include "support/catch.h"
#include "support/process.h"

using namespace addrtop::rings;
using namespace std::chrono_literals;

namespace {

// Writes at most 1,000 bytes at a time, the newest request first, and is often interrupted.
class AwkwardLoop final : public IoLoop {
 public:
  [[nodiscard]] std::string_view name() const override { return "awkward"; }
  void watch(int /*fd*/, std::uint32_t /*tag*/) override {}
  void submit(IoRequest& request) override {
    request.pending = true;
    queue_.push_back(&request);
  }
  void wait(std::chrono::nanoseconds /*timeout*/) override {
    IoRequest& request = *queue_.at(queue_.size() - 1);
    queue_.pop_back();
    request.pending = false;
    if (++calls_ % 7 == 0) {
      request.result = -EINTR;
    } else if (request.bytes.empty()) {
      request.result = 0;
      synced = test::read_file("out");
    } else {
      request.result = ::pwrite(request.fd, request.bytes.data(),
                                std::min<std::size_t>(request.bytes.size(), 1000),
                                static_cast<off_t>(request.offset.value()));
    }
  }

  std::string synced;

 private:
  std::vector<IoRequest*> queue_;
  int calls_ = 0;
};

}  // namespace

TEST_CASE("the default ring shrinks as the CPU count grows") {
  CHECK(default_ring_size(2) == 4U << 20);
  CHECK(default_ring_size(24) == 1U << 20);
  CHECK(default_ring_size(64) == 512U << 10);
  CHECK(default_ring_size(1024) == 256U << 10);
}

TEST_CASE("short, reordered and interrupted writes still give the whole file, synced last") {
  const test::ScratchFolder folder;
  std::string expected;
  for (int i = 0; expected.size() < 20 * FileWriter::block_size; ++i) expected += std::to_string(i);
  const UniqueFd fd(::open("out", O_WRONLY | O_CREAT, 0600));
  AwkwardLoop loop;
  FileWriter writer(loop, fd.get());
  writer.append(std::as_bytes(std::span(expected)));
  writer.finish();
  CHECK((loop.synced == expected));
}

TEST_CASE("a loop reports each signal of a descriptor once") {
  const auto loop = GENERATE(true, false) ? make_uring_loop() : make_epoll_loop();
  const Doorbell quiet;
  const Doorbell busy;
  loop->watch(quiet.fd(), 1);
  loop->watch(busy.fd(), 2);
  for (int round = 0; round < 3; ++round) {
    const std::jthread ringer([&] { busy.ring(); });
    while (!loop->has_ready()) loop->wait(10s);
    CHECK(loop->take_ready() == 2);
    loop->wait(1ms);
    CHECK(loop->take_ready() == 0);
  }
}
