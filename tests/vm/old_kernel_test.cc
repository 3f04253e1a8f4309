// Linux 5.10, which has the mmap path alone.
#include <csignal>

#include "support/agent.h"
#include "vm/guest.h"

namespace test {
namespace {

TEST_CASE("an old kernel's gaps are named, and auto takes the mmap path", "[.][old-kernel]") {
  const ScratchFolder folder;
  const json found =
      json::parse(succeed(addrtop_cli + Arguments{"doctor", "--format", "json"}).out);
  CHECK(found["path"] == "mmap");
  CHECK_THAT(found["system"]["bpf"]["detail"], contains("lacks bpf_loop"));
  CHECK_THAT(record_operations({}, {"true"}).err,
             contains("path mmap") && contains("lacks bpf_loop"));
  const Finished refused = run(addrtop_cli + Arguments{"record", "--path", "bpf", "--", "true"});
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, contains("lacks bpf_loop") && contains("--path mmap"));
}

TEST_CASE("on an old kernel every fault is a sample, or counted as lost", "[.][old-kernel]") {
  const ScratchFolder folder;
  const Arguments faults{"--source", "faults"};
  record_operations(faults + Arguments{"-g"}, workload + Arguments{"pages", "30", "2"});
  check_equal(traced_faults(), expected_faults(30));

  Process target(workload + Arguments{"pages", "2000", "1", "wait"});
  target.wait_for("ready");
  Recording recording(faults + Arguments{"-p", target.pid_text(), "--ring-size", "8K"});
  recording.pause();
  target.send_line();
  target.wait_for("done");
  recording.signal(SIGCONT);
  recording.stop();
  const json totals = report()["totals"];
  CHECK(totals["lost"] > 1000);
  CHECK(totals["seen"].get<double>() == Approx(sum(expected_faults(2000))).margin(50));
}

TEST_CASE("on an old kernel the self-test passes for the timer, faults and watch",
          "[.][old-kernel]") {
  const ScratchFolder folder;
  const json verdicts =
      json::parse(run(addrtop_cli + Arguments{"doctor", "--selftest", "--format", "json"}).out)
          .at("selftest");
  INFO(verdicts.dump(1));
  for (const char* name : {"timer/mmap", "faults/mmap", "watch/mmap", "event/mmap"})
    CHECK(verdicts.at(name)["passed"] == true);
}

TEST_CASE("the agent counts faults on an old kernel", "[.][old-kernel]") {
  const ScratchFolder folder;
  Process target(workload + Arguments{"pages", "100", "1", "wait"});
  target.wait_for("ready");
  Process agent(addrtop_cli +
                Arguments{"agent", "--listen", "127.0.0.1:0", "-p", target.pid_text(), "--spool",
                          "spool", "--user", "nobody", "--budget", "100%"} +
                only_region);
  agent.wait_for("/metrics");
  target.send_line();
  target.finish();
  const Finished ended = agent.finish();
  INFO(ended.err);
  CHECK(ended.status == 0);
  check_equal(traced_faults(paths_ending_in("spool", "-faults.data").at(0)), expected_faults(100));
}

}  // namespace
}  // namespace test
