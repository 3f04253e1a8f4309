// Under a budget, the weights of page faults add up to the kernel's count of them.
#include "support/agent.h"
#include "support/server.h"

using namespace test;

namespace {

constexpr std::uint64_t pages_of_burst = 1000;

Arguments job_of_bursts(const std::string& mode) {
  return {mode, "400", std::to_string(pages_of_burst), "3"};
}

Arguments thinned_faults_on(const std::string& path) {
  return {"--source", "faults", "--path", path, "--budget", "3%"};
}

void check_total(double faults, double tolerance = 0.03) {
  const json result = report({"--by", "pid"});
  const auto kept = result["totals"]["kept"].get<double>();
  CHECK(kept < faults / 2);
  CHECK(static_cast<double>(trace("period").size()) == kept);
  CHECK(result["weight"].get<double>() == Approx(faults).epsilon(tolerance));
}

}  // namespace

TEST_CASE("the weights of a bursty process add up, however short its threads live",
          "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto [mode, flags] =
      GENERATE(table<std::string, Arguments>({{"bursts", thinned_faults_on("bpf")},
                                              {"bursts", thinned_faults_on("mmap")},
                                              {"bursts", {"-e", "page-faults", "--budget", "3%"}},
                                              {"threaded-bursts", thinned_faults_on("bpf")},
                                              {"threaded-bursts", thinned_faults_on("mmap")}}));
  CAPTURE(mode, flags);
  Server server(job_of_bursts(mode));
  Recording recording(flags + Arguments{"-p", server.pid_text()});
  const double faults = server.work().faults;
  INFO(recording.stop().err);
  check_total(faults);
}

TEST_CASE("the weights of a bursty command add up, and those of its child nearly",
          "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  const bool is_child = GENERATE(false, true);
  CAPTURE(path, is_child);
  write_file("line", "\n");
  const Finished recorded =
      succeed(addrtop_cli + Arguments{"record"} + thinned_faults_on(path) +
              Arguments{"--", "sh", "-c", is_child ? "\"$@\" <line; true" : "exec \"$@\" <line",
                        "sh", agent_workload("budget/server")} +
              job_of_bursts("bursts"));
  INFO(recorded.err);
  // On the mmap path nobody keeps the count of a child for us, so its last moments are an estimate.
  check_total(std::stod(split(recorded.out, ' ').at(2)), is_child && path == "mmap" ? 0.1 : 0.03);
}

TEST_CASE("the weights of short-lived children add up", "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  // The kernel's counts of minor faults, of the shell and of its children, are these two fields.
  const std::string script =
      "for round in $(seq 12); do echo | \"$@\" >/dev/null; sleep 0.05; done; "
      "read -r line </proc/$$/stat; set -- $line; echo $((${10} + ${11}))";
  const Finished recorded =
      succeed(addrtop_cli + Arguments{"record"} + thinned_faults_on("bpf") +
              Arguments{"--", "sh", "-c", script, "sh", agent_workload("budget/server"), "bursts",
                        "30", std::to_string(pages_of_burst), "0"});
  INFO(recorded.err);
  check_total(std::stod(recorded.out), 0.05);
}

TEST_CASE("the faults that a filter drops keep their part of the total", "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::uint64_t middle = known::region + pages_of_burst / 2 * known::page_size();
  Server server(job_of_bursts("bursts"));
  Recording recording(thinned_faults_on(GENERATE("bpf", "mmap")) +
                      Arguments{"--filter", "addr >= " + std::to_string(middle), "--by", "pid",
                                "-t", server.pid_text()});
  const double faults = server.work().faults;
  INFO(recording.stop().err);
  const json result = report({"--by", "pid"});
  CHECK(result["totals"]["kept"].get<double>() < faults / 4);
  CHECK(result["weight"].get<double>() == Approx(faults / 2).epsilon(0.05));
}

TEST_CASE("the agent's count of faults catches up when a bursty process falls idle",
          "[agent][budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Server server(job_of_bursts("bursts"));
  RunningAgent agent(server, thinned_faults_on("bpf"));
  const double faults = server.work().faults;
  agent.wait_for_value("addrtop_faults_total", "", 0.99 * faults);
  CHECK(agent.value("addrtop_faults_total") < 1.01 * faults);
  CHECK(agent.value("addrtop_samples_total", kept_label) < faults / 2);
  agent.stop();
}
