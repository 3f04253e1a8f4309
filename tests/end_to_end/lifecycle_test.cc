// How runs begin, end and lose samples, and what that does to the file and the command.
#include <sched.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "support/known_faults.h"
#include "support/perf_data.h"

using namespace test;

namespace {

const Arguments faults{"--source", "faults"};
const Arguments recording_faults = addrtop_cli + Arguments{"record"} + faults;

}  // namespace

TEST_CASE("with a tiny ring and a paused reader, every sample is kept, filtered or shown as lost",
          "[live][lengthy]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments mode = GENERATE(Arguments{}, Arguments{"--by", "page", "--table-slots", "16"});
  constexpr std::uint64_t pages = 6000;
  Process target(workload + Arguments{"pages", std::to_string(pages), "2", "wait"});
  target.wait_for("ready");
  Recording recording(
      faults + mode +
      Arguments{"-p", target.pid_text(), "--ring-size", "4096", "--filter", "comm == worker-0"} +
      only_region);
  recording.pause();
  target.send_line();
  target.wait_for("done");
  recording.signal(SIGCONT);
  const std::string said = recording.stop().err;

  const json result = report();
  const std::uint64_t kept = result["totals"]["kept"];
  const std::uint64_t lost = result["totals"]["lost"];
  CHECK(kept > 0);
  CHECK(lost > 0);
  CHECK(kept + lost == sum(expected_faults(pages, 0, 2)));
  CHECK(result["totals"]["filtered"] >= sum(expected_faults(pages, 1, 2)));
  CHECK_THAT(said, contains("samples were lost"));
  for (const char* format : {"table", "json", "csv"}) {
    CHECK_THAT(succeed(addrtop_cli + Arguments{"report", "--format", format}).err,
               contains("samples were lost"));
  }
}

TEST_CASE("a reader that was late once can then miss 80,000 samples of one CPU without a loss",
          "[live][lengthy]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments consumers = GENERATE(Arguments{}, Arguments{"--consumers", "2"});
  Process target(Arguments{"taskset", "-c", std::to_string(::sched_getcpu())} + workload +
                 Arguments{"halves", "55000", "15000", "wait"});
  target.wait_for("ready");
  Recording recording(Arguments{"-e", "page-faults", "-c", "1", "-p", target.pid_text()} +
                      consumers);
  for (const std::string_view end : {"halfway", "done"}) {
    recording.pause();
    target.send_line();
    target.wait_for(std::string(end));
    recording.signal(SIGCONT);
    // A checkpoint in the file comes well after the larger ring.
    wait_until([] { return traced_faults().size() >= 15'000; }, "the first samples are stored");
  }
  recording.stop();
  CHECK(report()["totals"]["lost"] == 0);
  check_equal(traced_faults(), expected_faults(55'000));
}

TEST_CASE("trace hooks the changes of mappings only if a column names addresses", "[live]") {
  NEEDS_ROOT();
  const auto [fields, has_names] =
      GENERATE(std::pair{"time,comm,addr", false}, std::pair{"time,mapping,addr", true});
  Process target(workload + Arguments{"pages", "300", "1", "wait"});
  target.wait_for("ready");
  Process tracer(addrtop_cli + Arguments{"trace", "--format", "csv", "--fields", fields} + faults +
                 only_region + Arguments{"-p", target.pid_text()});
  tracer.wait_for(", path ");
  const std::string links = shell("cat /proc/" + tracer.pid_text() + "/fdinfo/*").out;
  CHECK((links.find("ma_write") != std::string::npos) == has_names);
  target.send_line();
  target.finish();
  Counts counts;
  std::vector<std::uint64_t> times;
  for (const Row& row : parse_table(tracer.finish().out, ',')) {
    ++counts[number(row.at("addr"))];
    times.push_back(number(row.at("time")));
    if (!has_names) CHECK(row.at("comm") == "worker-0");
  }
  check_equal(counts, expected_faults(300));
  CHECK(std::ranges::is_sorted(times));
}

TEST_CASE("on the mmap path too, what a paused reader misses is counted", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments source =
      GENERATE(Arguments{"--source", "faults"}, Arguments{"-e", "minor-faults"});
  Process target(workload + Arguments{"pages", "3000", "1", "wait"});
  target.wait_for("ready");
  Recording recording(source +
                      Arguments{"-p", target.pid_text(), "--ring-size", "4096", "--path", "mmap"});
  recording.pause();
  target.send_line();
  target.wait_for("done");
  recording.signal(SIGCONT);
  recording.stop();
  const std::uint64_t lost = report()["totals"]["lost"];
  const std::uint64_t missing = sum(expected_faults(3000)) - sum(traced_faults());
  CHECK(missing > 0);
  // The thread takes a few faults of its own as it ends.
  CHECK(lost - missing < 50);
}

TEST_CASE("a closed output ends a trace quietly, with the command's status") {
  NEEDS_ROOT();
  const Finished piped = succeed({"bash", "-c",
                                  "$0 trace --source faults -- sh -c \"$1 pages 9000 >&2; exit 7\" "
                                  "| true; echo ${PIPESTATUS[0]}",
                                  paths::addrtop, paths::workload});
  CHECK(piped.out == "7\n");
  CHECK_THAT(piped.err, !contains("fix:"));
}

TEST_CASE("a stop signal also ends a wait for a pipe") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  REQUIRE(::mkfifo("pipe", 0600) == 0);
  SECTION("a replay still finishes its file") {
    Process recording(addrtop_cli + Arguments{"record", "--replay", "pipe"});
    std::ofstream feed("pipe");
    feed << PerfData().sample({.time = 1}).pipe() << std::flush;
    recording.wait_for(", path ");
    recording.signal(SIGINT);
    CHECK(recording.finish().status == 0);
    CHECK(report()["complete"] == true);
  }
  SECTION("output that nobody reads takes a second one") {
    const std::fstream unread("pipe");
    Recording recording(faults + Arguments{"-o", "pipe", "-g", "--"} + workload +
                        Arguments{"pages", "50000", "1", "wait"});
    recording.send_line();
    recording.wait_for("done");
    wait_until(
        [&] {
          recording.signal(SIGTERM);
          return !recording.is_running();
        },
        "the end");
    CHECK(recording.finish().status == 128 + SIGTERM);
  }
}

TEST_CASE("the exit status is the command's", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  CHECK(run(recording_faults + Arguments{"--", "sh", "-c", "exit 7"}).status == 7);
  CHECK(run(recording_faults + Arguments{"--", "sh", "-c", "kill -TERM $$"}).status ==
        128 + SIGTERM);
  CHECK(report()["complete"] == true);
}

TEST_CASE("the command starts with its own signals and limits, and none of our descriptors") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments inspect{
      "sh", "-c", "grep -E 'SigBlk|SigIgn' /proc/self/status; ulimit -Sn; ls /proc/self/fd"};
  const auto lower_limit = [] {
    const rlimit limit{900, 2000};
    ::setrlimit(RLIMIT_NOFILE, &limit);
  };
  CHECK(run(recording_faults + Arguments{"--"} + inspect, lower_limit).out ==
        run(inspect, lower_limit).out);
}

TEST_CASE("with JSON or CSV, the command's output goes to standard error") {
  NEEDS_ROOT();
  const Finished traced = succeed(addrtop_cli + Arguments{"trace", "--format", "json"} + faults +
                                  Arguments{"--", "echo", "my own words"});
  CHECK_THAT(traced.err, contains("my own words"));
  const auto lines = split(traced.out, '\n');
  REQUIRE(lines.size() > 10);
  for (const std::string& line : lines) CHECK(json::parse(line).at("data_src").is_null());
}

TEST_CASE("a recording is private, and the previous one becomes .old") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("addrtop.data", "previous");
  CHECK(run(recording_faults + Arguments{"--", "true"}, [] { ::umask(0); }).status == 0);
  using std::filesystem::perms;
  CHECK(std::filesystem::status("addrtop.data").permissions() ==
        (perms::owner_read | perms::owner_write));
  CHECK(read_file("addrtop.data.old") == "previous");
}

TEST_CASE("a recording can go through a pipe") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string io = GENERATE("uring", "epoll");
  succeed({"sh", "-c",
           "$0 record --source faults --io " + io + " -o - -- $1 pages 500 | cat > piped",
           paths::addrtop, paths::workload});
  check_equal(traced_faults("piped"), expected_faults(500));
}

TEST_CASE("Ctrl-C drains, finishes the file and reaches the command", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Recording recording(faults + Arguments{"--"} + workload + Arguments{"pages", "700", "2", "wait"});
  recording.send_line();
  recording.wait_for("done");
  recording.signal(SIGINT);
  wait_until([&] { return !recording.is_running(); }, "the end");
  CHECK(recording.finish().status == 128 + SIGINT);
  CHECK(report()["complete"] == true);
  check_equal(traced_faults(), expected_faults(700));
}

TEST_CASE("a recording does not wait for the kernel's entropy, as it would after a boot") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto interrupt_waits = [] {
    const scmp_arg_cmp may_wait{2, SCMP_CMP_MASKED_EQ, GRND_NONBLOCK | GRND_INSECURE, 0};
    block_system_call(SYS_getrandom, EINTR, may_wait);
  };
  const Arguments command = Arguments{"--"} + workload + Arguments{"pages", "200"};
  CHECK(run(recording_faults + command, interrupt_waits).status == 0);
  check_equal(traced_faults(), expected_faults(200));
}

TEST_CASE("--duration ends the recording and leaves the command to finish") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Recording recording(faults + Arguments{"--duration", "100ms", "--"} + workload +
                      Arguments{"pages", "50", "1", "wait"});
  recording.wait_for("waiting for");
  CHECK(report()["complete"] == true);
  recording.send_line();
  const Finished finished = recording.finish();
  CHECK(finished.status == 0);
  CHECK_THAT(finished.out, contains("done"));
  CHECK(traced_faults().empty());
}

TEST_CASE("samples reach the file while the run goes on, and survive SIGKILL as the command does",
          "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments mode = GENERATE(Arguments{"--io", "uring"},
                                  Arguments{"--io", "epoll", "--by", "page", "--interval", "1h"});
  Recording recording(faults + mode + only_region + Arguments{"--"} + workload +
                      Arguments{"pages", "300", "1", "wait"});
  recording.send_line();
  wait_until(
      [] {
        return std::filesystem::exists("addrtop.data") &&
               report()["totals"]["kept"] == sum(expected_faults(300));
      },
      "the samples");
  const std::string command = report({"--by", "pid"})["rows"].at(0)["pid"].dump();
  recording.signal(SIGKILL);
  wait_until([&] { return !recording.is_running(); }, "the end");

  CHECK_THAT(read_file("/proc/" + command + "/status"), contains("(sleeping)"));
  const json result = report();
  CHECK(result["complete"] == false);
  CHECK(result["totals"]["kept"] == sum(expected_faults(300)));
}

TEST_CASE("when the file cannot grow, the error says so and the command runs on") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string io = GENERATE("uring", "epoll");
  Process recording(recording_faults + Arguments{"--io", io, "--"} + workload +
                        Arguments{"pages", "30000", "1", "wait"},
                    [] {
                      const rlimit limit{8192, 8192};
                      ::setrlimit(RLIMIT_FSIZE, &limit);
                    });
  recording.send_line();
  recording.wait_for("cannot write addrtop.data: File too large");
  const Finished finished = recording.finish();
  CHECK(finished.status == 1);
  CHECK_THAT(finished.out, contains("done"));
  CHECK(report()["complete"] == false);
}

TEST_CASE("where seccomp forbids io_uring, epoll takes over", "[live][threads]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const int call = GENERATE(SYS_io_uring_setup, SYS_io_uring_enter);
  const auto forbid = [call] { block_system_call(call); };
  const Arguments command = Arguments{"--"} + workload + Arguments{"pages", "200"};
  CHECK_THAT(run(recording_faults + command, forbid).err, contains("io epoll"));
  check_equal(traced_faults(), expected_faults(200));

  const Finished insisting = run(recording_faults + Arguments{"--io", "uring"} + command, forbid);
  CHECK(insisting.status == 1);
  CHECK_THAT(insisting.err, contains("seccomp filter blocks io_uring"));
}

TEST_CASE("no samples from a busy target are explained") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Process target(workload + Arguments{"spin", "60000", "wait"});
  target.wait_for("ready");
  target.send_line();
  const Finished recorded = succeed(
      recording_faults + Arguments{"-p", target.pid_text(), "-c", "1000", "--duration", "100ms"});
  CHECK_THAT(recorded.err, contains("no samples") && contains("already mapped"));
  CHECK_THAT(succeed(addrtop_cli + Arguments{"report"}).out,
             contains("already mapped") && !contains("SHARE"));

  const Finished filtered =
      succeed(recording_faults + Arguments{"--min-latency", "1h", "--", "true"});
  CHECK_THAT(filtered.err, contains("the filter (latency >= 3600000000000 ns) dropped all"));
}
