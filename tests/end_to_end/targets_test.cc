#include <sched.h>
#include <sys/stat.h>

#include <filesystem>

#include "support/cgroups.h"
#include "support/known_faults.h"

using namespace test;

namespace {

// A test that calls this runs once for each path.
Arguments faults_on_each_path() {
  return {"--source", "faults", "--path", GENERATE("bpf", "mmap")};
}

// A workload that has yet to do its work.
class Waiting : public Process {
 public:
  explicit Waiting(const Arguments& program, const std::function<void()>& before_exec = {})
      : Process(workload + program + Arguments{"wait"}, before_exec) {
    wait_for("ready");
  }

  void work() {
    send_line();
    wait_for("done");
  }
};

std::function<void()> pin_to(int cpu) {
  return [cpu] {
    cpu_set_t set{};
    CPU_SET(static_cast<unsigned>(cpu), &set);
    ::sched_setaffinity(0, sizeof set, &set);
  };
}

}  // namespace

TEST_CASE("-p follows present and future threads and children, and no one else", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments faults = faults_on_each_path();
  const Arguments program = GENERATE(Arguments{"pages", "900", "5"}, Arguments{"family", "900"});
  Waiting target(program);
  Waiting bystander({"pages", "900"});
  Recording recording(faults + Arguments{"-p", target.pid_text()});
  bystander.work();
  target.work();
  target.finish();
  CHECK(recording.finish().status == 0);
  check_equal(traced_faults(), expected_faults(900));
  // Mapped before the run began.
  CHECK(report(only_region + Arguments{"--by", "mapping"})["rows"].at(0)["mapping"] == "[anon]");
}

TEST_CASE("-p misses and doubles no thread of a process that keeps replacing them",
          "[live][lengthy]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments faults = faults_on_each_path();
  const std::string chains = GENERATE("1", "3", "6");
  Waiting target({"churn", "600", chains});
  Waiting bystander({"pages", "600"});
  Recording recording(faults + Arguments{"-p", target.pid_text(), "--ring-size", "32M"});
  bystander.work();
  target.send_line();
  CHECK(recording.finish().status == 0);
  check_equal(traced_faults(), expected_faults(600));
}

TEST_CASE("-p still follows children when there are too many threads to attach to each",
          "[live][lengthy]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments faults = faults_on_each_path();
  Waiting target({"family", "600"});
  Waiting crowd({"pages", "1", "1500"});  // never told to work
  Waiting bystander({"family", "600"});
  Recording recording(faults + Arguments{"-p", target.pid_text() + "," + crowd.pid_text()});
  bystander.work();
  target.work();
  CHECK_THAT(recording.stop().err, contains("picking it out"));
  check_equal(traced_faults(), expected_faults(600));
}

TEST_CASE("-t samples one thread", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments faults = faults_on_each_path();
  Waiting target({"pages", "900", "4"});
  const std::string out = target.out();
  const std::string tid = split(out.substr(out.find("thread 1 ") + 9), '\n').at(0);

  const Finished confused = run(addrtop_cli + Arguments{"record", "-p", tid});
  CHECK(confused.status == 2);
  CHECK_THAT(confused.err, contains("-t " + tid));

  Recording recording(faults + Arguments{"-t", tid});
  target.work();
  CHECK(recording.finish().status == 0);
  check_equal(traced_faults(), expected_faults(900, 1, 4));
}

TEST_CASE("-u samples one user's processes", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments faults{"--source", "faults"};
  constexpr uid_t unused_uid = 61'234;
  Waiting bystander({"pages", "500"});
  Recording recording(faults + Arguments{"-u", std::to_string(unused_uid)});
  Waiting target({"pages", "400"}, [] {
    if (::setuid(unused_uid) != 0) ::_exit(126);
  });
  bystander.work();
  target.work();
  recording.stop();
  check_equal(traced_faults(), expected_faults(400));
  CHECK(report(only_region + Arguments{"--by", "comm"})["rows"].at(0)["comm"] == "worker-0");
}

TEST_CASE("-G samples a cgroup and those below it", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments faults{"--source", "faults"};
  const Cgroups cgroups;
  SKIP_UNLESS(cgroups.exist(), "no cgroup2 hierarchy is mounted for writing");
  Waiting target({"pages", "400"}, [&] { write_file(cgroups.inner() + "/cgroup.procs", "0"); });
  Waiting bystander({"pages", "500"});
  Recording recording(faults + Arguments{"-G", cgroups.name});
  bystander.work();
  target.work();
  recording.stop();
  check_equal(traced_faults(), expected_faults(400));
  const json rows = report({"--by", "cgroup"})["rows"];
  REQUIRE(rows.size() == 1);
  CHECK_THAT(rows[0]["cgroup"], contains(cgroups.name + "/inner"));
}

TEST_CASE("the timer picks a cgroup out on the CPUs, and knows its CPU time", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Cgroups cgroups;
  SKIP_UNLESS(cgroups.exist(), "no cgroup2 hierarchy is mounted for writing");
  const Arguments spin{"sh", "-c", "read line; i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done"};
  Process target(spin, [&] { write_file(cgroups.inner() + "/cgroup.procs", "0"); });
  Process bystander(spin);
  Recording recording({"--source", "timer", "-F", "4001", "-G", cgroups.name});
  bystander.finish();
  target.finish();
  recording.stop();
  const json result = report({"--by", "pid"});
  REQUIRE(result["rows"].size() == 1);
  CHECK(result["rows"][0]["pid"] == target.pid());
  CHECK(result["target_cpu_ns"] > 0);
}

TEST_CASE("-C samples on the chosen CPUs, and -a everywhere", "[live][lengthy]") {
  NEEDS_ROOT();
  SKIP_UNLESS(::sysconf(_SC_NPROCESSORS_ONLN) >= 2, "it needs two CPUs");
  const ScratchFolder folder;
  const Arguments faults = faults_on_each_path();
  Waiting on_first({"pages", "300"}, pin_to(0));
  Waiting on_second({"pages", "500"}, pin_to(1));
  const Arguments ours = faults + Arguments{"--filter", "pid == " + on_first.pid_text() +
                                                            " || pid == " + on_second.pid_text()};
  Recording one_cpu(ours + Arguments{"-C", "1", "-o", "cpu.data"});
  Recording with_pid(faults +
                     Arguments{"-C", "1", "-p", on_first.pid_text(), "-o", "neither.data"});
  Recording everywhere(ours + Arguments{"-a", "-o", "all.data"});
  on_first.work();
  on_second.work();
  for (Recording* recording : {&one_cpu, &with_pid, &everywhere}) recording->stop();

  check_equal(traced_faults("cpu.data"), expected_faults(500));
  CHECK(traced_faults("neither.data").empty());
  const json rows = report(only_region + Arguments{"-i", "all.data", "--by", "cpu,pid"})["rows"];
  REQUIRE(rows.size() == 2);
  CHECK(json{rows[0]["cpu"], rows[0]["pid"], rows[0]["samples"]} ==
        json{1, on_second.pid(), sum(expected_faults(500))});
  CHECK(json{rows[1]["cpu"], rows[1]["pid"], rows[1]["samples"]} ==
        json{0, on_first.pid(), sum(expected_faults(300))});
}

TEST_CASE("inside a pid namespace, samples carry its pids", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments faults = faults_on_each_path();
  const Finished recorded =
      succeed(Arguments{"unshare", "-p", "-f", "--mount-proc"} + addrtop_cli + Arguments{"record"} +
              faults + Arguments{"--"} + workload + Arguments{"pages", "100"});
  const json rows = report(only_region + Arguments{"--by", "pid,thread"})["rows"];
  REQUIRE(rows.size() == 1);
  CHECK(rows[0]["pid"] == 2);
  CHECK(rows[0]["tid"] == number(split(recorded.out, ' ').at(2)));
  CHECK(rows[0]["thread"] == "worker-0");
}

TEST_CASE("--watch counts each access to a variable, and none to its neighbours", "[arm64]") {
  NEEDS_ROOT();
  SKIP_UNLESS(has_watchpoints(), "this machine has no debug registers");
  const ScratchFolder folder;

  SECTION("by symbol, in a command") {
    const Finished recorded = succeed(
        addrtop_cli + Arguments{"record", "--watch", "shop::counter", "--filter", "!kernel", "--"} +
        workload + Arguments{"counter"});
    const json result = report({"--by", "addr"});
    CHECK(result["source"] == "watch");
    REQUIRE(result["rows"].size() == 1);
    CHECK(result["rows"][0]["addr"] == split(recorded.out, '\n').at(0));
    CHECK(result["rows"][0]["samples"] == known::counter_writes + known::counter_reads);
  }
  SECTION("writes only, by address or symbol, in a running process") {
    Waiting target({"counter"});
    const bool by_address = GENERATE(true, false);
    const std::string where = by_address ? split(target.out(), '\n').at(0) + "/4" : "shop::counter";
    Recording recording({"--watch", where + ":w", "-p", target.pid_text()});
    target.work();
    recording.stop();
    const json rows = report({"--by", "op"})["rows"];
    CHECK(json{rows.size(), rows.at(0)["op"], rows.at(0)["samples"]} ==
          json{1, "store", known::counter_writes});
  }
  SECTION("an unknown symbol stops the command before its first instruction") {
    const Finished failed =
        run(addrtop_cli + Arguments{"record", "--watch", "no_such_thing", "--"} + workload +
            Arguments{"counter"});
    CHECK(failed.status == 1);
    CHECK_THAT(failed.err, contains("no global or static variable 'no_such_thing'"));
    CHECK(failed.out.empty());
  }
}

TEST_CASE("a user without privileges samples their own command and process") {
  NEEDS_ROOT();
  SKIP_UNLESS(std::stoi(read_file("/proc/sys/kernel/perf_event_paranoid")) <= 2,
              "perf_event_paranoid forbids it; the virtual machines run the like");
  const ScratchFolder folder;
  std::filesystem::copy(paths::workload, "workload");
  const Finished started = run(addrtop_cli + Arguments{"record", "--source", "faults", "-g", "--",
                                                       "./workload", "family", "600"},
                               become_nobody);
  CHECK_THAT(started.err, contains("path mmap"));
  check_equal(traced_faults(), expected_faults(600));

  Waiting target({"pages", "500", "3"}, become_nobody);
  Process recording(
      addrtop_cli + Arguments{"record", "--source", "faults", "-p", target.pid_text()},
      become_nobody);
  recording.wait_for("path mmap");
  target.work();
  target.finish();
  CHECK(recording.finish().status == 0);
  check_equal(traced_faults(), expected_faults(500));

  const Finished refused =
      run(addrtop_cli + Arguments{"record", "--source", "faults", "-p", std::to_string(::getpid())},
          become_nobody);
  CHECK_THAT(refused.err, contains("another user's"));
}

TEST_CASE("a set-id program, which the kernel hides, is not passed over in silence", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  std::filesystem::copy(paths::workload, "setgid-program");
  REQUIRE((::chown("setgid-program", 0, 65534) == 0 && ::chmod("setgid-program", 02755) == 0));
  succeed(addrtop_cli +
          Arguments{"record", "--source", "faults", "--", "./setgid-program", "pages", "100"});
  const bool was_sampled = !traced_faults().empty();  // as on a nosuid mount
  CHECK((report()["warnings"].dump().find("setgid-program") == std::string::npos) == was_sampled);
}
