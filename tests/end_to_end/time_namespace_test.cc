// addrtop inside a time namespace, whose clocks are not those of BPF and perf.
#include "support/agent.h"

namespace test {
namespace {

Arguments shifted_by(const std::string& seconds) {
  return {"unshare", "--time",      "--monotonic=" + seconds, "--boottime=" + seconds,
          "--fork",  "--kill-child"};
}

TEST_CASE("inside a time namespace, samples have their names and their times", "[faults]") {
  NEEDS_ROOT();
  const std::string shift = GENERATE("86400", "-5");
  const std::string path = GENERATE("bpf", "mmap");
  CAPTURE(shift, path);
  SKIP_UNLESS(run(shifted_by(shift) + Arguments{"true"}).status == 0, "no time namespaces");
  const ScratchFolder scratch;
  const std::time_t start = std::time(nullptr);
  succeed(shifted_by(shift) + addrtop_cli +
          Arguments{"record", "--source", "faults", "--path", path, "--", "sh", "-c",
                    "echo | $0 faults 1", agent_workload("agent/service")});
  const std::time_t end = std::time(nullptr) + 1;

  const std::string in_run = "object == ledger && time < " + std::to_string(end - start + 1) + "s";
  CHECK(report({"--filter", in_run})["totals"]["kept"] == 64);
  const Finished traced = succeed(
      addrtop_cli + Arguments{"trace", "-i", "addrtop.data", "--wall-clock", "--format", "json"});
  const std::string wall_time = json::parse(split(traced.out, '\n').at(0))["wall_time"];
  const std::time_t told = std::stol(succeed({"date", "+%s", "-d", wall_time}).out);
  CHECK(told >= start);
  CHECK(told <= end);
}

TEST_CASE("inside a time namespace, the agent keeps up and stays healthy", "[agent]") {
  NEEDS_ROOT();
  const std::string shift = GENERATE("86400", "-5");
  SKIP_UNLESS(run(shifted_by(shift) + Arguments{"true"}).status == 0, "no time namespaces");
  Service service({"faults", "1"});
  Process agent(shifted_by(shift) + addrtop_cli +
                Arguments{"agent", "--listen", "127.0.0.1:0", "-p", service.pid_text()} +
                every_fault);
  agent.wait_for("/metrics");
  const std::string address = text_after(agent.err(), "http://", "/");
  service.work();
  wait_until(
      [&] {
        return curl({address + "/metrics"}).out.find("object=\"ledger\"} 64\n") !=
               std::string::npos;
      },
      "the faults on the ledger");
  CHECK(curl({"-f", address + "/healthz"}).status == 0);
}

}  // namespace
}  // namespace test
