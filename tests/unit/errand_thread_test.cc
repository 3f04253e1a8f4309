#include "system/errand_thread.h"

#include <future>

#include "support/catch.h"
#include "support/process.h"

using namespace std::chrono_literals;

TEST_CASE("An errand that blocks does not hold up its caller, and the next one runs as usual",
          "[threads]") {
  std::promise<void> release;
  const std::future<void> released = release.get_future();
  int answers = 0;
  addrtop::ErrandThread errands;
  const auto blocked = [&] {
    released.wait();
    ++answers;
  };
  CHECK_FALSE(errands.run(blocked, 1ms));
  CHECK(errands.is_busy());
  release.set_value();
  test::wait_until([&] { return !errands.is_busy(); }, "the errand has ended");
  CHECK(answers == 1);

  CHECK_FALSE(errands.run([] { throw std::runtime_error("no answer"); }, 60s));
  CHECK(errands.run([&] { ++answers; }, 60s));
  CHECK(answers == 2);
}
