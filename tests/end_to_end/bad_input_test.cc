#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <filesystem>

#include "support/addrtop.h"

using namespace test;

namespace {

struct Mistake {
  Arguments arguments;
  int status;
  std::string cause;
};

void check_one_message(const Finished& finished, int status, const std::string& cause) {
  INFO(finished.err);
  CHECK(finished.status == status);
  CHECK_THAT(finished.err, contains(cause) && contains("\n  fix: "));
  CHECK(finished.err.rfind("addrtop: ") == 0);
}

// Nothing may have run, and nothing may have been replaced or left behind.
Finished run_beside_a_recording(const Arguments& flags,
                                const std::function<void()>& before_exec = {}) {
  const ScratchFolder folder;
  write_file("addrtop.data", "precious");
  write_file("addrtop.data.old", "older");
  const bool has_command = std::ranges::count(flags, "--") != 0;
  Finished finished = run(addrtop_cli + Arguments{"record"} + flags +
                              (has_command ? Arguments{} : Arguments{"--", "touch", "started"}),
                          before_exec);
  CHECK(read_file("addrtop.data") == "precious");
  CHECK(read_file("addrtop.data.old") == "older");
  CHECK(std::distance(std::filesystem::directory_iterator("."), {}) == 2);
  return finished;
}

}  // namespace

TEST_CASE("a wrong flag gets one message before the command starts") {
  for (const Mistake& mistake : std::vector<Mistake>{
           {{"--frobnicate"}, 2, "no flag --frobnicate"},
           {{"./app"}, 2, "put -- before a command"},
           {{"-c", "0"}, 2, "-c: '0' is not a count"},
           {{"-c", "5", "-F", "5"}, 2, "-c and -F"},
           {{"--duration", "soon"}, 2, "--duration: 'soon'"},
           {{"--ring-size", "4X"}, 2, "--ring-size"},
           {{"--io", "aio"}, 2, "auto uring epoll"},
           {{"--by", "pgae"}, 2, "unknown key 'pgae'"},
           {{"--by", "page", "-g"}, 2, "no call chains"},
           {{"--source", "magic"}, 2, "unknown source"},
           {{"--source", "watch"}, 2, "needs --watch"},
           {{"--source", "faults", "-e", "cs"}, 2, "one source"},
           {{"--source", "faults", "--min-latency", "200"}, 2, "200us"},
           {{"--source", "faults", "-F", "100"}, 2, "-c N"},
           {{"-e", "page-faults", "--min-latency", "1ms"}, 2, "--source faults"},
           {{"-e", "page-fualts"}, 2, "unknown event"},
           {{"--watch", "0x1001/4"}, 2, "multiple of the length"},
           {{"--watch", "0x1000/3"}, 2, "1, 2, 4 or 8"},
           {{"--filter", "pid == 1 && latncy > 2"}, 2, "column 13"},
           {{"--repeat", "2"}, 2, "--replay"},
           {{"--replay", "addrtop.data"}, 2, "no target"},
           {{"-p", "12x"}, 2, "'12x'"},
           {{"-p", "1", "-a"}, 2, "keep one"},
           {{"-C", "60000"}, 2, "CPU 60000 is not online"},
           {{"-p", "4194304"}, 1, "no running process 4194304"},
           {{"-t", "4194304"}, 1, "no running thread"},
           {{"-u", "no-such-user"}, 1, "no user"},
           {{"-G", "no/such/group"}, 1, "cgroup"},
       }) {
    CAPTURE(mistake.arguments);
    check_one_message(run_beside_a_recording(mistake.arguments), mistake.status, mistake.cause);
  }
}

TEST_CASE("a run that fails to start destroys nothing") {
  NEEDS_ROOT();
  check_one_message(run_beside_a_recording({"--", "./no-such-program"}), 1,
                    "cannot run ./no-such-program");
  check_one_message(run_beside_a_recording({"-o", "no/such/folder/file"}), 1, "cannot create");
  check_one_message(run_beside_a_recording({"-o", "/tmp"}), 1, "a directory");
  check_one_message(run_beside_a_recording({"-o", "/dev/full"}), 1, "No space left");
}

TEST_CASE("a missing capability, seccomp and missing hardware are told apart") {
  NEEDS_ROOT();
  const Arguments in_kernel{"--path", "bpf", "--source", "faults"};
  check_one_message(run_beside_a_recording(in_kernel, become_nobody), 1, "CAP_BPF and CAP_PERFMON");
  const auto without_perfmon = [] {
    for (const int capability : {CAP_SYS_ADMIN, CAP_PERFMON}) ::prctl(PR_CAPBSET_DROP, capability);
  };
  check_one_message(run_beside_a_recording(in_kernel, without_perfmon), 1, "needs CAP_PERFMON");
  check_one_message(run_beside_a_recording(in_kernel, [] { block_system_call(SYS_bpf); }), 1,
                    "seccomp filter blocks the bpf");
  check_one_message(
      run_beside_a_recording(in_kernel, [] { block_system_call(SYS_perf_event_open); }), 1,
      "seccomp filter blocks the perf_event_open");
  // No machine has both.
  const bool has_spe = std::filesystem::exists("/sys/bus/event_source/devices/arm_spe_0");
  check_one_message(run_beside_a_recording({"--source", has_spe ? "ibs" : "spe"}), 1,
                    "missing hardware");
}

// Only a guest may have the setting changed.
TEST_CASE("perf_event_paranoid is named where it is what refuses", "[.][guest]") {
  REQUIRE(::secure_getenv("ADDRTOP_TEST_GUEST") != nullptr);
  write_file("/proc/sys/kernel/perf_event_paranoid", "3");
  const auto without_admin = [] { ::prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN); };
  check_one_message(run_beside_a_recording({"--source", "faults"}, without_admin), 1,
                    "CAP_PERFMON is not enough");
  check_one_message(run_beside_a_recording({}, become_nobody), 1, "perf_event_paranoid is 3");
}

TEST_CASE("a file that is no recording is called what it is") {
  const ScratchFolder folder;
  write_file("empty", "");
  write_file("notes", "time,addr\n1,2\n");
  write_file("stub", "PERF");
  write_file("newer", std::string("ADDRTOP\0\x09\0\0\0\xf6\xff\xff\xff", 16));
  write_file("packed", "\x1f\x8b\x08");
  write_file("frame", "\x28\xb5\x2f\xfd");
  write_file("swapped", "2ELIFREP");
  for (const auto& [name, cause] :
       std::map<std::string, std::string>{{"missing", "No such file"},
                                          {"empty", "is empty"},
                                          {"notes", "is text"},
                                          {".", "is a directory"},
                                          {"stub", "cut short"},
                                          {"newer", "format version 9"},
                                          {"packed", "is compressed with gzip"},
                                          {"frame", "is compressed with zstd"},
                                          {"swapped", "big-endian"},
                                          {paths::addrtop, "is a program"}}) {
    check_one_message(run(addrtop_cli + Arguments{"report", "-i", name}), 1, cause);
    check_one_message(run(addrtop_cli + Arguments{"record", "--replay", name}), 1, cause);
  }
}

TEST_CASE("wrong usage outside record is explained too") {
  for (const Mistake& mistake : std::vector<Mistake>{
           {{"reprot"}, 2, "unknown subcommand 'reprot'"},
           {{"record"}, 2, "nothing to sample"},
           {{"record", "-o"}, 2, "--output"},
           {{"report", "perf.data"}, 2, "-i perf.data"},
           {{"report", "--top", "-1"}, 2, "--top"},
           {{"report", "--by", "colour"}, 2, "unknown key"},
           {{"trace", "-i", "x", "-p", "1"}, 2, "-i reads a file"},
           {{"trace", "--fields", "time,colour"}, 2, "unknown field 'colour'"},
       }) {
    check_one_message(run(addrtop_cli + mistake.arguments), mistake.status, mistake.cause);
  }
  CHECK_THAT(succeed(addrtop_cli + Arguments{"record", "--help"}).out,
             contains("--min-latency") && contains("Examples"));
}
