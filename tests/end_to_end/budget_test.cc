// The overhead budget, and live capture on hosts that change or hold back.
#include <seccomp.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <filesystem>
#include <set>

#include "support/agent.h"
#include "support/sanitizers.h"
#include "vm/guest.h"

using namespace test;

namespace {

std::string steps_program() { return paths::workloads_folder + std::string("/budget/steps"); }

Arguments record_on_either_path() {
  return addrtop_cli + Arguments{"record", "--path", GENERATE("bpf", "mmap")};
}

// Otherwise a busy host would decide how much of each slice the target gets.
const Arguments ahead_of_all{"chrt", "-f", "2"};

Arguments steps_ahead_of_others(const Arguments& arguments) {
  return Arguments{"--", "chrt", "-f", "1", steps_program()} + arguments;
}

bool may_run_ahead() { return run(ahead_of_all + Arguments{"true"}).status == 0; }

struct Weights {
  double samples = 0;
  double total = 0;
  std::map<std::string, double> by_function;

  explicit Weights(const std::vector<Row>& rows) {
    for (const Row& row : rows) {
      const auto period = static_cast<double>(number(row.at("period")));
      ++samples;
      total += period;
      by_function[row.at("function")] += period;
    }
  }

  double major_share() {
    return by_function["major_part"] / (by_function["major_part"] + by_function["minor_part"]);
  }
};

std::vector<Row> traced_in_region(const std::string& fields) {
  return trace(fields, Arguments{"-i", "addrtop.data"} + only_region);
}

std::function<void()> limit_as_nobody(decltype(RLIMIT_NOFILE) resource, rlim_t value) {
  return [=] {
    const rlimit limit{value, value};
    ::setrlimit(resource, &limit);
    become_nobody();
  };
}

const Arguments as_if_by_sudo{"env", "SUDO_UID=65534", "SUDO_GID=65534"};

}  // namespace

TEST_CASE("under a budget, few faults are sampled, and their weights stand for all",
          "[budget][statistical]") {
  NEEDS_ROOT();
  SKIP_UNLESS(may_run_ahead(), "real-time priorities are refused here");
  const ScratchFolder folder;
  const Arguments record = ahead_of_all + record_on_either_path();
  const Arguments source =
      GENERATE(Arguments{"--source", "faults"}, Arguments{"-e", "page-faults"});
  constexpr double faults = 400'000;
  const Finished recorded = succeed(record + source + Arguments{"--budget", "3%"} +
                                    steps_ahead_of_others({"fault", "400000", "1500"}));
  CHECK_THAT(recorded.err, contains("% of the time, with weights to match"));
  Weights weights(traced_in_region("period,function"));
  CHECK(weights.samples < faults / 3);
  // The manual's bound for a busy host. The counts alone, without weights, stay below it.
  CHECK((weights.total > faults / 2 && weights.total < faults * 2));
  CHECK(weights.major_share() == Approx(0.8).margin(0.03));
}

TEST_CASE("a burst that the filter drops is paused long before the agent's next checkpoint",
          "[budget][statistical]") {
  NEEDS_ROOT();
  constexpr int faults = 150'000;
  Process target({steps_program(), "fault", std::to_string(faults), "1", "wait"});
  target.wait_for("ready");
  const RunningAgent agent(target, {"--source", "faults", "--filter", "addr == 1"});
  // By then the agent has found the target quiet, and sleeps for a second at a time.
  ::usleep(1'300'000);
  target.send_line();
  target.wait_for("done");
  ::usleep(1'300'000);
  agent.wait_for_value("addrtop_samples_total", "filtered", 1);
  CHECK(agent.value("addrtop_samples_total", "filtered") < faults / 3.0);
}

TEST_CASE("slices lose no fault, and time none against another's entry", "[budget][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const bool is_emulated = ::secure_getenv("ADDRTOP_TEST_GUEST") != nullptr;
  const std::uint64_t pages = is_emulated ? 20'000 : 250'000;
  // Room for every fault, however slow the reader is.
  const Arguments roomy{"--ring-size", is_emulated ? "4M" : "32M"};
  const Finished recorded =
      succeed(record_on_either_path() + roomy +
              Arguments{"--source", "faults", "--budget", is_emulated ? "3%" : "8%", "--"} +
              workload + Arguments{"pages", std::to_string(pages)});
  INFO(recorded.err);
  const json totals = report({"--by", "pid"})["totals"];
  CHECK(totals["lost"] == 0);
  CHECK(totals.value("skipped", json(0)) <= 0);
  const std::vector<Row> rows = traced_in_region("time,latency,period");
  CHECK(rows.size() < pages);
  std::uint64_t weighed = 0;
  std::uint64_t last_end = 0;
  for (const Row& row : rows) {
    if (row.at("period") == "1") continue;
    ++weighed;
    const std::uint64_t end = number(row.at("time"));
    // One thread takes them, one after the other.
    if (row.at("latency").empty() || end - number(row.at("latency")) < last_end) FAIL(json(row));
    last_end = end;
  }
  // An emulated CPU can spend a whole slice on being switched to it.
  if (!is_emulated && is_plain_build_for("slicing so short a run")) CHECK(weighed > 0);
}

TEST_CASE("a budget slows the timer, but never speeds it up", "[budget][statistical]") {
  NEEDS_ROOT();
  SKIP_UNLESS(may_run_ahead(), "real-time priorities are refused here");
  const ScratchFolder folder;
  const Arguments timer =
      ahead_of_all + record_on_either_path() + Arguments{"--source", "timer", "--budget"};
  const Finished recorded = succeed(timer + Arguments{"2%", "-c", "10000"} +
                                    steps_ahead_of_others({"spin", "150000", "5000"}));
  CHECK_THAT(recorded.err, contains("slowed to"));
  const auto cpu_time = static_cast<double>(number(split(recorded.out, ' ').at(1)));
  const Weights weights(trace("period,function"));
  CHECK(weights.samples < cpu_time / 10'000 / 4);
  CHECK(weights.total == Approx(cpu_time).epsilon(0.3));

  succeed(timer + Arguments{"90%", "-c", "999999", "--", steps_program(), "spin", "10000", "5000"});
  std::set<std::uint64_t> periods;
  for (const Row& row : trace("period")) periods.insert(number(row.at("period")));
  REQUIRE(!periods.empty());
  CHECK(*periods.begin() == 999'999);
}

TEST_CASE("a budget of 100% samples everything, and calibration leaves no trace",
          "[budget][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Finished recorded =
      succeed(record_on_either_path() +
              Arguments{"--source", "faults", "--budget", "100%", "--by", "pid,addr", "--"} +
              workload + Arguments{"pages", "300"});
  CHECK_THAT(recorded.err, contains("ran all the time"));
  CHECK(report({"--by", "pid"})["rows"].size() == 1);
  CHECK(report(only_region + Arguments{"--by", "pid"})["rows"].at(0)["samples"] ==
        sum(expected_faults(300)));
}

TEST_CASE("a reused pid has the names of each of its processes, in any namespace",
          "[churn][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  std::filesystem::copy(paths::workload, "first");
  std::filesystem::copy(paths::workload, "second");
  const Arguments nest{"unshare", "-p", "-f", "--mount-proc"};
  const Arguments reuse{"sh", "-c",
                        "for program in first second; do echo 499 >/proc/sys/kernel/ns_last_pid; "
                        "./$program counter; done; true"};
  const Arguments record = record_on_either_path() + Arguments{"--source", "faults", "--"};
  const bool is_target_deeper = GENERATE(false, true);
  succeed(nest + nest + record + (is_target_deeper ? nest : Arguments{}) + reuse);

  std::map<std::string, std::set<std::string>> pids;
  for (const Row& row : trace("pid,comm,mapping,function")) {
    if (!row.at("mapping").ends_with("first") && !row.at("mapping").ends_with("second")) continue;
    CHECK(row.at("mapping").ends_with(row.at("comm")));
    pids[row.at("comm")].insert(row.at("pid"));
  }
  CHECK(json(pids).size() == 2);
  for (const auto& [name, numbers] : pids) {
    REQUIRE(numbers.size() == 1);
    CHECK((*numbers.begin() == "500") != is_target_deeper);
  }
  CHECK_THAT(report({"--by", "function"}).dump(), contains("counter"));
}

TEST_CASE("rings shrink to the limit on locked memory, and that is said", "[churn]") {
  NEEDS_ROOT();
  SKIP_UNLESS(std::stoi(read_file("/proc/sys/kernel/perf_event_paranoid")) == 2,
              "only with perf_event_paranoid at 2 is a user both allowed and limited");
  const ScratchFolder folder;
  std::filesystem::copy(paths::workload, "workload");
  const Finished recorded =
      run(addrtop_cli + Arguments{"record", "--source", "faults", "--ring-size", "8M", "--",
                                  "./workload", "pages", "100"},
          limit_as_nobody(RLIMIT_MEMLOCK, 0));
  CHECK_THAT(recorded.err, contains("the limit on locked memory leaves"));
  check_equal(traced_faults(), expected_faults(100));
}

TEST_CASE("with few descriptors, events go on CPUs instead of threads", "[churn]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Process target(workload + Arguments{"pages", "600", "300", "wait"});
  target.wait_for("ready");
  const std::string limit = std::to_string(64 + 8 * ::sysconf(_SC_NPROCESSORS_ONLN));
  Process recording(Arguments{"prlimit", "--nofile=" + limit} + addrtop_cli +
                    Arguments{"record", "--source", "faults", "-p", target.pid_text()});
  recording.wait_for(", path ");
  target.send_line();
  target.finish();
  CHECK_THAT(recording.finish().err, contains("ulimit -n"));
  check_equal(traced_faults(), expected_faults(600));
}

TEST_CASE("a notice is given once, though the events go on CPUs only at a second attempt") {
  NEEDS_ROOT();
  SKIP_UNLESS(has_watchpoints(), "this machine has no debug registers");
  const ScratchFolder folder;
  Process target(workload + Arguments{"pages", "600", "300", "wait"});
  target.wait_for("ready");
  const std::string limit = std::to_string(64 + 8 * ::sysconf(_SC_NPROCESSORS_ONLN));
  const Finished recorded = succeed(
      Arguments{"prlimit", "--nofile=" + limit} + addrtop_cli +
      Arguments{"record", "--watch", "relay:w", "--duration", "10ms", "-p", target.pid_text()});
  CHECK_THAT(recorded.err, contains("sampling on every CPU"));
  CHECK_THAT(recorded.err, contains("watching 8 of"));
  CHECK(recorded.err.find("watching 8 of") == recorded.err.rfind("watching 8 of"));
}

TEST_CASE("a seccomp filter that kills for io_uring is survived", "[churn]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const int call = GENERATE(SYS_io_uring_setup, SYS_io_uring_enter);
  const Finished recorded = run(addrtop_cli + Arguments{"record", "--source", "faults", "--"} +
                                    workload + Arguments{"pages", "100"},
                                [call] {
                                  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
                                  seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, call, 0);
                                  if (seccomp_load(filter) != 0) ::_exit(126);
                                });
  CHECK_THAT(recorded.err, contains("io epoll"));
  check_equal(traced_faults(), expected_faults(100));
}

TEST_CASE("under sudo, the command is the invoking user's, and is still sampled", "[churn]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  std::filesystem::copy(paths::workload, "workload");
  const Arguments record = as_if_by_sudo + addrtop_cli + Arguments{"record"};
  const Arguments inspect{
      "sh", "-c",
      "id; echo $HOME $USER $LOGNAME; grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status"};
  const Arguments as_nobody{"setpriv", "--reuid=65534", "--regid=65534", "--init-groups",
                            "--reset-env"};
  CHECK(
      succeed(Arguments{"setpriv", "--inh-caps=+chown"} + record + Arguments{"--"} + inspect).out ==
      succeed(as_nobody + inspect).out);

  succeed(record + Arguments{"--source", "faults", "--allocs", "--", "./workload", "pages", "100"});
  check_equal(traced_faults(), expected_faults(100));
  if (run({"perf", "stat", "-e", "mem:0x1000/4:w", "true"}).status == 0) {
    succeed(record + Arguments{"--watch", "shop::counter:w", "--filter", "!kernel", "--",
                               "./workload", "counter"});
    CHECK(report()["totals"]["kept"] == known::counter_writes);
  }

  for (const Arguments& obstacle :
       {Arguments{"setpriv", "--bounding-set=-setuid"}, Arguments{"env", "SUDO_UID=-1"}}) {
    const Finished refused =
        run(as_if_by_sudo + obstacle + addrtop_cli + Arguments{"record", "--", "touch", "ran"});
    CHECK(refused.status == 1);
    CHECK_THAT(refused.err, contains("env -u SUDO_UID"));
    CHECK(!std::filesystem::exists("ran"));
  }
}

TEST_CASE("hardware sources run in weighted slices too", "[.][guest][budget]") {
  const EmulatedPmu pmu({GENERATE("skylake", "zen3", "neoverse")});
  const Finished recorded = record_operations({"--budget", "2%", "--path", GENERATE("bpf", "mmap")},
                                              operations(0, 20'000));
  INFO(recorded.err);
  CHECK_THAT(recorded.err, contains("with weights to match"));
  CHECK(report({"--by", "pid"})["totals"]["seen"] < 20'000);
}

TEST_CASE("a CPU that comes online, or comes back, is sampled", "[.][guest][churn]") {
  REQUIRE(::secure_getenv("ADDRTOP_TEST_GUEST") != nullptr);
  const ScratchFolder folder;
  const auto set_online = [](const char* state) {
    write_file("/sys/devices/system/cpu/cpu1/online", state);
  };
  const Arguments flags{"--source", "faults", "--path", GENERATE("bpf", "mmap")};
  const bool is_command = GENERATE(false, true);
  const bool was_online = GENERATE(false, true);
  CAPTURE(flags, is_command, was_online);
  const Arguments on_second = Arguments{"taskset", "2"} + workload + Arguments{"pages", "200"};

  set_online(was_online ? "1" : "0");
  Recording recording(
      flags + (is_command ? Arguments{"--", "sh", "-c", "read line; \"$@\"", "sh"} + on_second
                          : Arguments{"-a"}));
  set_online("0");
  set_online("1");
  recording.wait_for("CPU 1 has come online, and is covered");
  if (is_command) {
    recording.finish();
  } else {
    succeed(on_second);
    recording.stop();
  }
  check_equal(traced_faults(), expected_faults(200));
  const json row = report(only_region + Arguments{"--by", "cpu,comm,mapping"})["rows"].at(0);
  CHECK(json{row["cpu"], row["comm"], row["mapping"]} == json{1, "worker-0", "[anon]"});
}
