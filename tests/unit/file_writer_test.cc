// The writer under a loop that completes its requests in any order, and fails one of them.
#include "rings/file_writer.h"

#include <fcntl.h>

#include <random>

#include "rings/unique_fd.h"
#include "support/catch.h"
#include "support/process.h"

using namespace addrtop::rings;

namespace {

// Keeps the file in memory.
class FailingLoop final : public IoLoop {
 public:
  explicit FailingLoop(unsigned failing) : failing_(failing), random_(failing) {}

  [[nodiscard]] std::string_view name() const override { return "failing"; }
  void watch(int /*fd*/, std::uint32_t /*tag*/) override {}
  void submit(IoRequest& request) override {
    request.pending = true;
    queue.push_back(&request);
  }
  void wait(std::chrono::nanoseconds /*timeout*/) override {
    if (queue.empty()) throw std::logic_error("the writer waits for nothing");
    std::swap(queue[random_() % queue.size()], queue.back());
    IoRequest& request = *queue.back();
    queue.pop_back();
    request.pending = false;
    request.result = complete(request);
  }

  std::vector<IoRequest*> queue;
  std::string file;
  std::string synced;
  int error = 0;

 private:
  long complete(const IoRequest& request) {
    if (++completed_ == failing_) {
      error = request.bytes.empty() ? EIO : ENOSPC;
      return -error;
    }
    if (random_() % 8 == 0) return -EINTR;
    if (request.bytes.empty()) synced = file;
    const std::size_t size =
        random_() % 2 == 0 ? request.bytes.size() : (request.bytes.size() + 1) / 2;
    const std::size_t offset = request.offset.value_or(0);
    file.resize(std::max(file.size(), offset + size));
    file.replace(offset, size, reinterpret_cast<const char*>(request.bytes.data()), size);
    return static_cast<long>(size);
  }

  unsigned failing_;
  unsigned completed_ = 0;
  std::mt19937 random_;
};

}  // namespace

TEST_CASE("whichever write or sync fails, the writer says so and keeps what it had finished",
          "[faults]") {
  const test::ScratchFolder folder;
  const UniqueFd fd(::open("out", O_WRONLY | O_CREAT, 0600));
  std::string text;
  for (int i = 0; text.size() < 10 * FileWriter::block_size; ++i) text += std::to_string(i);
  const std::size_t step = text.size() / 3 + 1;

  int failures = 0;
  constexpr unsigned beyond_the_last = 60;
  for (unsigned failing = 1; failing <= beyond_the_last; ++failing) {
    CAPTURE(failing);
    FailingLoop loop(failing);
    std::size_t finished = 0;
    int reported = 0;
    try {
      FileWriter writer(loop, fd.get());
      while (finished < text.size()) {
        const std::string_view part = std::string_view(text).substr(finished, step);
        writer.append(std::as_bytes(std::span(part)));
        writer.finish();
        finished += part.size();
      }
    } catch (const WriteError& error) {
      reported = error.code().value();
      ++failures;
    }
    CHECK(reported == loop.error);
    CHECK(loop.queue.empty());  // nothing points into the writer that is gone
    CHECK(loop.synced.compare(0, finished, text, 0, finished) == 0);
    if (failing == beyond_the_last) CHECK(finished == text.size());
  }
  CHECK(failures >= 15);
}
