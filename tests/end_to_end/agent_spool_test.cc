// The agent's recordings: the spool and the flight recorder.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "support/agent.h"

namespace test {
namespace {

TEST_CASE("the spool deletes only its own old files, and follows no link", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  const std::string old = "addrtop-20200101T000000.00000";
  REQUIRE(shell("mkdir spool && ln -s spool link && cd spool && echo precious > ../target && "
                "ln -s ../target " +
                old + "1Z-timer.data && touch -d 2020-01-01 notes.data " + old + "2Z-timer.data " +
                old + "3Z-timer.data && chown 4242 " + old +
                "3Z-timer.data && "
                "truncate -s 2M " +
                old + "4Z-timer.data")
              .status == 0);
  Service service({"faults", "10"});
  const auto refusal_of = [&](const std::string& folder) {
    return run(addrtop_cli +
               Arguments{"agent", "--listen", "0", "-p", service.pid_text(), "--spool", folder})
        .err;
  };
  CHECK_THAT(refusal_of("link/"), contains("symbolic link"));
  RunningAgent agent(service, every_fault + Arguments{"--spool", "spool", "--spool-size", "1M"});
  CHECK_THAT(refusal_of("spool"), contains("another agent"));
  service.work();
  agent.stop();
  CHECK(paths_ending_in("spool", "-timer.data") ==
        Arguments{"spool/" + old + "1Z-timer.data", "spool/" + old + "3Z-timer.data"});
  CHECK(paths_ending_in("spool", "notes.data").size() == 1);
  CHECK(read_file("target") == "precious\n");
}

TEST_CASE("the flight recorder writes on a slow sample and on SIGUSR2", "[agent][threads]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service({"faults", "500", "2"});
  RunningAgent agent(service, every_fault + only_region +
                                  Arguments{"--spool", "spool", "--flight-only", "--flight-window",
                                            "1h", "--flight-trigger", "250ms"});
  service.work();
  agent.wait_for("flight recorder: wrote");
  agent.wait_for_value("addrtop_flight_suppressed_total", "", 1);
  CHECK(agent.value("addrtop_flight_dumps_total") == 1);
  agent.signal(SIGUSR2);
  agent.wait_for_value("addrtop_spool_files", "", 2);
  agent.stop();
  const auto files = paths_ending_in("spool", ".data");
  REQUIRE(files.size() == 2);
  CHECK(report({"-i", files[0], "--min-latency", "250ms"})["totals"]["kept"] >= 1);
  CHECK(named_samples(files[1]) == std::map<std::string, int>{{R"("service""[anon]")", 500}});
}

TEST_CASE("the flight recorder keeps the callers of kernel samples", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service({"faults", "100000"});
  RunningAgent agent(service, {"--source", "timer", "--budget", "100%", "--spool", "spool",
                               "--flight-only", "--flight-window", "1h"});
  service.work();
  agent.signal(SIGUSR2);
  agent.wait_for("flight recorder: wrote");
  agent.stop();
  const auto rows =
      trace("ip,callchain", {"-i", paths_ending_in("spool", ".data").at(0), "--filter", "kernel"});
  CHECK(std::ranges::any_of(rows, [](const Row& row) { return !row.at("callchain").empty(); }));
}

TEST_CASE("a full disk stops the writing, and nothing else", "[agent][threads]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  std::filesystem::create_directory("disk");
  const std::string disk = std::filesystem::absolute("disk");
  Service service({"faults", "10000"});
  RunningAgent agent(service, every_fault + only_region + Arguments{"--spool", "disk"}, [&] {
    if (::unshare(CLONE_NEWNS) != 0 || ::mount("", "/", "", MS_REC | MS_PRIVATE, "") != 0 ||
        ::mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=2m") != 0)
      ::_exit(126);
  });
  const std::string inside = "/proc/" + agent.pid_text() + "/root" + disk;
  write_file(inside + "/ballast", std::string((2 << 20) - 8192, 'x'));
  service.work();
  agent.wait_for("No space left on device");
  service.work();
  agent.wait_for_value("addrtop_samples_total", kept_label, 20000);
  CHECK(agent.value("addrtop_spool_writable") == 0);
  CHECK(agent.value("addrtop_spool_errors_total") == 1);
  CHECK(agent.value("addrtop_spool_skipped_samples_total") >= 10000);
  CHECK(curl({"-f", agent.address + "/healthz"}).status == 0);

  std::filesystem::remove(inside + "/ballast");
  wait_until(
      [&] {
        service.work();
        ::usleep(300'000);
        return agent.value("addrtop_spool_writable") == 1;
      },
      "writing to resume");
  CHECK_THAT(agent.err(), contains("writing to disk again"));
  // The file system goes with the agent, unless something holds it.
  const int held = ::open(paths_ending_in(inside, ".data").back().c_str(), O_RDONLY | O_CLOEXEC);
  agent.stop();
  write_file("resumed.data", read_file("/proc/self/fd/" + std::to_string(held)));
  ::close(held);
  CHECK(named_samples("resumed.data").at(R"("service""[anon]")") > 0);
}

}  // namespace
}  // namespace test
