// A privileged run puts its events on CPUs, and picks the target out in BPF.
#include <sched.h>

#include <chrono>
#include <set>
#include <thread>

#include "support/server.h"

using namespace test;

namespace {

double weight_of_object(const json& result, const std::string& object) {
  for (const json& row : result.at("rows")) {
    if (row.at("object") == object) return row.at("weight");
  }
  return 0;
}

// The timer's interrupts of one CPU, on x86-64.
std::optional<std::uint64_t> timer_interrupts(std::size_t cpu) {
  for (const std::string& line : split(read_file("/proc/interrupts"), '\n')) {
    std::istringstream words(line);
    const std::vector<std::string> fields{std::istream_iterator<std::string>(words), {}};
    if (fields.size() > cpu + 1 && fields[0] == "LOC:") return number(fields[cpu + 1]);
  }
  return {};
}

double timer_interrupts_a_second(std::size_t cpu) {
  const auto start = std::chrono::steady_clock::now();
  const std::uint64_t before = timer_interrupts(cpu).value_or(0);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const auto count = static_cast<double>(timer_interrupts(cpu).value_or(0) - before);
  return count / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Bash's `times` prints "0m0.012s 0m0.034s" for the shell, and again for its children.
double sum_of_times(const std::string& printed) {
  double ns = 0;
  std::istringstream times(printed);
  for (std::string time; times >> time;) ns += 1e9 * std::stod(time.substr(2));
  return ns;
}

bool may_use_first_two_cpus() {
  cpu_set_t allowed;
  return ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_ISSET(0, &allowed) &&
         CPU_ISSET(1, &allowed);
}

}  // namespace

TEST_CASE("threads that live for less than a tick get their share", "[placement][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Server server({"threads", "2000", "450"});
  Recording recording({"--source", "timer", "-p", server.pid_text()});
  const double used = server.work().cpu_ns;
  const Finished recorded = recording.stop();

  const json result = report({"--by", "object"});
  CHECK(result["weight"].get<double>() == Approx(used).epsilon(0.2));
  CHECK(result["target_cpu_ns"].get<double>() == Approx(used).epsilon(0.02));
  CHECK(weight_of_object(result, "in_request") / weight_of_object(result, "in_main") ==
        Approx(3).epsilon(0.35));
  CHECK(result["warnings"] == json::array());
  CHECK_THAT(recorded.err, contains("% unseen)"));
}

TEST_CASE("CPU time that a timer on tasks cannot see is shown", "[placement][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Server server({"threads", "3000", "150"});
  Recording recording({"--source", "timer", "--path", "mmap", "-p", server.pid_text()});
  const double used = server.work().cpu_ns;
  recording.stop();

  const json result = report();
  const double unseen = result["unseen_cpu_ns"];
  CHECK(unseen > used / 2);
  CHECK(unseen + result["weight"].get<double>() == Approx(used).epsilon(0.25));
  CHECK_THAT(result["warnings"].dump(), contains("threads that live for less than a period"));
}

TEST_CASE("on CPUs, only the command and its children are sampled, and all their time is known",
          "[placement][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Process bystander({"sh", "-c", "while :; do :; done"});
  const std::string child = "sh -c 'echo $$; i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done'";
  const Finished recorded =
      succeed(addrtop_cli + Arguments{"record", "--source", "timer", "-F", "4001", "--", "sh", "-c",
                                      "echo $$; " + child + "; " + child + "; true"});

  const std::vector<std::string> told = split(recorded.out, '\n');
  std::set<std::string> sampled{told.at(0)};
  for (const Row& row : trace("pid")) sampled.insert(row.at("pid"));
  CHECK(sampled == std::set{told.at(0), told.at(1), told.at(2)});
  CHECK(report()["target_cpu_ns"] > 0);
}

TEST_CASE("on CPUs, nothing is sampled of the command before its exec", "[placement][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  // The search through a long PATH keeps our own child busy for some milliseconds. Linux 6.1
  // announces each page of the environment at each try, so a longer one would overrun the sideband.
  std::string path = "PATH=";
  for (int count = 0; count < 1000; ++count) path += "/none:";
  succeed(Arguments{"env", path + "/usr/bin:/bin"} + addrtop_cli +
          Arguments{"record", "--source", "timer", "-F", "4001", "--", "sh", "-c",
                    "i=0; while [ $i -lt 9000 ]; do i=$((i+1)); done"});
  std::set<std::string> names;
  for (const Row& row : trace("comm")) names.insert(row.at("comm"));
  CHECK(names == std::set<std::string>{"sh"});
}

TEST_CASE("the CPU time of children that come and go is counted", "[placement][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Process shell({"bash", "-c", "read; for i in $(seq 300); do /bin/true; done; times; read"});
  Recording recording({"--source", "timer", "-p", shell.pid_text()});
  shell.send_line();
  wait_until([&] { return std::ranges::count(shell.out(), '\n') == 2; }, "the shell's times");
  recording.stop();
  CHECK(report()["target_cpu_ns"].get<double>() == Approx(sum_of_times(shell.out())).epsilon(0.2));
}

TEST_CASE("in a pid namespace too, the CPU time of short-lived children is counted",
          "[placement][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  // The children are those of a subshell, whose times are all that the namespace prints.
  const std::string script = R"(
      mkfifo go done
      (read <go; for i in $(seq 300); do /bin/true; done; times; echo >done; read <go) &
      "$@" -p $! 2>log &
      until grep -q ', path ' log || ! kill -0 $!; do sleep 0.02; done
      echo >go; read <done; kill -TERM $!; wait $!)";
  const Finished finished =
      succeed(Arguments{"unshare", "-p", "-f", "--mount-proc", "bash", "-c", script, "bash"} +
              addrtop_cli + Arguments{"record", "--source", "timer"});
  CHECK(report()["target_cpu_ns"].get<double>() == Approx(sum_of_times(finished.out)).epsilon(0.2));
}

TEST_CASE("a pinned target costs other CPUs nothing, and is followed when it moves",
          "[placement][statistical]") {
  NEEDS_ROOT();
  SKIP_UNLESS(may_use_first_two_cpus() && timer_interrupts(0),
              "it needs CPUs 0 and 1 of an x86-64");
  const ScratchFolder folder;
  Server server({"threads", "1000", "300"}, {"taskset", "-c", "1"});
  const Process bystander({"taskset", "-c", "0", "sh", "-c", "while :; do :; done"});
  Recording recording({"--source", "timer", "-F", "10007", "-p", server.pid_text()});

  const std::uint64_t first_before = timer_interrupts(0).value_or(0);
  const std::uint64_t second_before = timer_interrupts(1).value_or(0);
  const double on_second = server.work().cpu_ns;
  CHECK(timer_interrupts(0).value_or(0) - first_before <
        (timer_interrupts(1).value_or(0) - second_before) / 3);

  succeed({"taskset", "-a", "-p", "-c", "0", server.pid_text()});
  // The run looks at the target's CPUs only now and then, and less often where that takes longer.
  wait_until([] { return timer_interrupts_a_second(0) > 4000; }, "the timer on CPU 0");
  const double on_first = server.work().cpu_ns;
  recording.stop();
  std::map<std::string, double> by_cpu;
  for (const Row& row : trace("cpu")) ++by_cpu[row.at("cpu")];
  CHECK(by_cpu["0"] / by_cpu["1"] == Approx(on_first / on_second).epsilon(0.35));
}
