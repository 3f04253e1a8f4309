// Under a budget the common faults are thinned, and the slow ones are all kept.
#include "support/agent.h"
#include "support/server.h"

using namespace test;

namespace {

constexpr int stalls = 12;
const Arguments bursts_with_stalls{"bursts", "150", "1000", "5", std::to_string(stalls)};

}  // namespace

TEST_CASE("a budget keeps each slow fault, with a weight of one", "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Server server(bursts_with_stalls);
  Recording recording({"--source", "faults", "--budget", "1%", "--min-latency", "39ms", "-g", "-p",
                       server.pid_text()});
  server.work();
  const Finished recorded = recording.stop();
  CHECK_THAT(recorded.err,
             contains("with weights to match") && contains("slow faults were watched"));

  std::set<std::uint64_t> pages;
  for (const Row& row : trace("function,addr,period,latency,callchain")) {
    if (row.at("function") != "stall") continue;
    CHECK(row.at("period") == "1");
    CHECK(!row.at("callchain").empty());
    pages.insert(number(row.at("addr")) / static_cast<std::uint64_t>(::getpagesize()));
  }
  REQUIRE(pages.size() == stalls);
  CHECK(*pages.rbegin() - *pages.begin() == stalls - 1);
}

TEST_CASE("each stall fires the default agent's trigger, without its privileges",
          "[agent][budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Server server(bursts_with_stalls);
  RunningAgent agent(server, {"--user", "nobody", "--spool", "spool", "--flight-trigger", "39ms",
                              "--flight-pause", "1h"});
  const double faults = server.work().faults;
  agent.wait_for_value("addrtop_flight_suppressed_total", "", stalls - 1);
  CHECK(agent.value("addrtop_flight_dumps_total", "latency") == 1);
  CHECK(agent.value("addrtop_samples_total", kept_label) < faults / 3);
  agent.stop();
}

TEST_CASE("on tasks, a budget pays for the context switches too", "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Server server({"answers", "60000"});
  Recording recording({"--source", "timer", "--path", "mmap", "-F", "101", "--budget", "1%", "-p",
                       server.pid_text()});
  server.work();
  // So few ticks alone would be far within the budget.
  CHECK_THAT(recording.stop().err, contains("% of the time, with weights to match"));
}
