// The agent after it has become another user.
#include <sys/stat.h>
#include <sys/syscall.h>

#include "support/agent.h"
#include "system/cgroups.h"

namespace test {
namespace {

TEST_CASE("without root the agent still names another user's objects, and rotates", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  // Only its own user may read this program, or look into its process.
  std::filesystem::copy_file(agent_workload("agent/service"), "private");
  REQUIRE((::chown("private", 4242, 4242) == 0 && ::chmod("private", 0700) == 0));
  const std::string folder =
      addrtop::find_cgroup_folder("/") + "/test-" + std::to_string(::getpid()) + ".service";
  const bool has_unit = ::mkdir(folder.c_str(), 0755) == 0;
  const std::shared_ptr<void> remover(nullptr, [&](void*) { ::rmdir(folder.c_str()); });
  Service service(
      {"faults", "100"},
      [&] {
        write_file(folder + "/cgroup.procs", "0");
        if (::setgid(4242) != 0 || ::setuid(4242) != 0) ::_exit(126);
      },
      std::filesystem::absolute("private"));
  const Arguments flags =
      every_fault + Arguments{"--user", "nobody", "--spool", "spool", "--spool-rotate", "100ms"};
  RunningAgent agent(service, flags);
  service.work();
  agent.wait_for_value("addrtop_object_samples_total", R"(process="service",object="ledger")", 64);
  if (runs_if(has_unit, "no cgroup can be made"))
    CHECK(agent.value("addrtop_object_samples_total", ".service\",process=\"service\"") >= 164);

  // SYSLOG, SYS_PTRACE and DAC_READ_SEARCH; PERFMON where it is of use; BPF if a CPU is offline.
  std::string kept = "0000000400080004";
  if (std::stoi(read_file("/proc/sys/kernel/perf_event_paranoid")) < 3)
    kept[6] = read_file("/sys/devices/system/cpu/offline") == "\n" ? '4' : 'c';
  int threads = 0;
  for (const std::string& task : paths_ending_in("/proc/" + agent.pid_text() + "/task", "")) {
    const std::string status = read_file(task + "/status");
    if (status.empty()) continue;
    ++threads;
    CHECK_THAT(status,
               contains("Uid:\t65534\t65534\t65534\t65534\nGid:\t65534\t65534\t65534\t65534"));
    CHECK_THAT(status,
               contains("CapPrm:\t" + kept + "\nCapEff:\t" + kept +
                        "\nCapBnd:\t0000000000000000\nCapAmb:\t0000000000000000\nNoNewPrivs:\t1"));
  }
  CHECK(threads >= 3);

  ::usleep(600'000);
  service.work();
  agent.stop();
  const auto files = paths_ending_in("spool", "-faults.data");
  CHECK(files.size() >= 2);
  std::map<std::string, int> counts;
  for (const std::string& file : files) {
    CHECK(std::filesystem::status(file).permissions() == std::filesystem::perms{0600});
    for (const auto& [name, count] : named_samples(file)) counts[name] += count;
  }
  CHECK(std::filesystem::status("spool").permissions() == std::filesystem::perms{0700});
  CHECK(counts[R"("service""ledger")"] == 64);
  CHECK(counts[R"("service""[anon]")"] >= 200);

  const Finished refused =
      run(addrtop_cli + Arguments{"agent", "--listen", "0", "-p", service.pid_text()} + flags,
          [] { block_system_call(SYS_setresuid); });
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, contains("cannot drop to the user nobody"));
}

}  // namespace
}  // namespace test
