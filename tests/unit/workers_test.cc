#include "formats/workers.h"

#include <atomic>

#include "support/catch.h"

TEST_CASE("workers do each job once and hand back its failure, even with no thread", "[threads]") {
  std::vector<int> runs(200);
  addrtop::Workers workers(GENERATE(0U, 1U, 3U));
  std::vector<std::future<void>> jobs;
  for (std::size_t job = 0; job < runs.size(); ++job) {
    jobs.push_back(workers.start(std::packaged_task<void()>([&runs, job] {
      ++runs[job];
      if (job % 50 == 7) throw std::range_error("as planned");
    })));
  }
  for (std::size_t job = 0; job < runs.size(); ++job) {
    if (job % 50 == 7) {
      CHECK_THROWS_AS(workers.finish(jobs[job]), std::range_error);
    } else {
      workers.finish(jobs[job]);
    }
  }
  CHECK(runs == std::vector(runs.size(), 1));
}

TEST_CASE("no job is still running once its workers are gone", "[threads]") {
  std::promise<void> begun;
  std::atomic<bool> has_ended = false;
  {
    addrtop::Workers workers(1);
    workers.start(std::packaged_task<void()>([&] {
      begun.set_value();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      has_ended = true;
    }));
    begun.get_future().wait();
  }
  CHECK(has_ended);
}
