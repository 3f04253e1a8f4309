// Under a budget, the weights of page faults add up to the kernel's count of them.
#include "support/agent.h"
#include "support/cgroups.h"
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

// A shell that runs `server` 12 times, for 30 bursts each. It prints the kernel's count of the
// minor faults of itself and its children, which are these two fields.
Arguments short_lives(const std::string& server, const std::string& before = "") {
  const std::string script =
      "for round in $(seq 12); do echo | \"$@\" >/dev/null; sleep 0.05; done; "
      "read -r line </proc/$$/stat; set -- $line; echo $((${10} + ${11}))";
  return {"sh", "-c", before + script, "sh", server, "bursts", "30", std::to_string(pages_of_burst),
          "0"};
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

TEST_CASE("the weights of a bursty command add up, and so do those of its child",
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
  check_total(std::stod(split(recorded.out, ' ').at(2)));
}

TEST_CASE("the weights of short-lived children add up", "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  CAPTURE(path);
  const Finished recorded = succeed(addrtop_cli + Arguments{"record"} + thinned_faults_on(path) +
                                    Arguments{"--"} + short_lives(agent_workload("budget/server")));
  INFO(recorded.err);
  check_total(std::stod(recorded.out), 0.05);
}

TEST_CASE("the weights of children that are never reaped add up", "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Server server({"zombies", "12", std::to_string(pages_of_burst)});
  Recording recording(thinned_faults_on("bpf") + Arguments{"-p", server.pid_text()});
  const double faults = server.work().faults;
  INFO(recording.stop().err);
  check_total(faults, 0.01);
}

TEST_CASE("the weights of short-lived processes add up in any target", "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto [flag, path] = GENERATE(table<std::string, std::string>(
      {{"-G", "bpf"}, {"-G", "mmap"}, {"-u", "bpf"}, {"-p", "mmap"}, {"-a", "bpf"}}));
  CAPTURE(flag, path);
  const Cgroups cgroups;
  SKIP_UNLESS(cgroups.exist(), "no cgroup2 hierarchy is mounted for writing");
  const std::string user = std::to_string(2'000'000 + ::getpid());
  const std::string name = "short-" + std::to_string(::getpid());
  std::filesystem::copy(agent_workload("budget/server"), name);
  std::filesystem::permissions(".", std::filesystem::perms::others_exec,
                               std::filesystem::perm_options::add);
  Process shell(
      Arguments{"setpriv", "--reuid", user} + short_lives("./" + name, "echo; read -r line; "),
      [&] { write_file(cgroups.inner() + "/cgroup.procs", "0"); });
  shell.wait_for("\n");
  const std::map<std::string, Arguments> rests{{"-G", {cgroups.name}},
                                               {"-u", {user}},
                                               {"-p", {shell.pid_text()}},
                                               {"-a", {"--filter", "comm == \"" + name + "\""}}};
  Recording recording(thinned_faults_on(path) + Arguments{flag} + rests.at(flag));
  shell.send_line();
  const double faults = std::stod(shell.finish().out);
  INFO(recording.stop().err);
  CHECK(report({"--by", "pid"})["weight"].get<double>() == Approx(faults).epsilon(0.05));
}

TEST_CASE("a filter keeps its part of the faults of short-lived children",
          "[budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::uint64_t half = pages_of_burst / 2 * known::page_size();
  const std::string upper_half =
      "addr >= " + hex(known::region + half) + " && addr < " + hex(known::region + 2 * half);
  INFO(succeed(addrtop_cli + Arguments{"record"} + thinned_faults_on(GENERATE("bpf", "mmap")) +
               Arguments{"--filter", upper_half, "--"} +
               short_lives(agent_workload("budget/server")))
           .err);
  CHECK(report({"--by", "pid"})["weight"].get<double>() ==
        Approx(12 * 30 * pages_of_burst / 2).epsilon(0.1));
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

TEST_CASE("the agent's sources count short-lived children through one hook on forks",
          "[agent][budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Process parent(
      Arguments{"sh", "-c", "echo; read -r line; \"$@\"; echo done; read -r line", "sh"} +
      short_lives(agent_workload("budget/server")));
  parent.wait_for("\n");
  RunningAgent agent(parent, {"--source", "timer,faults", "--budget", "3%"});
  CHECK(shell("cat /proc/" + agent.pid_text() + "/fdinfo/* | grep -c task_newtask").out == "1\n");
  parent.send_line();
  parent.wait_for("done");
  const double faults = std::stod(parent.out());
  agent.wait_for_value("addrtop_faults_total", "", 0.95 * faults);
  CHECK(agent.value("addrtop_faults_total") < 1.05 * faults);
  agent.stop();
}

TEST_CASE("the agent counts children that are never reaped, whichever source hooks their ends",
          "[agent][budget][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string sources = GENERATE("timer,faults", "faults,timer");
  CAPTURE(sources);
  Server server({"zombies", "12", std::to_string(pages_of_burst)});
  RunningAgent agent(server, {"--source", sources, "--budget", "3%"});
  const double faults = server.work().faults;
  agent.wait_for_value("addrtop_faults_total", "", 0.98 * faults);
  CHECK(agent.value("addrtop_faults_total") < 1.02 * faults);
  agent.stop();
}
