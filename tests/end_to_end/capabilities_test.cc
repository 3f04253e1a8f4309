// Each row of the table in docs/security.md: a user without privileges gets exactly the
// capabilities that it names, and then one fewer.
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>

#include "support/known_faults.h"

using namespace test;

namespace {

using Capabilities = std::vector<int>;

Finished run_with(const Capabilities& capabilities, const Arguments& arguments) {
  return run(addrtop_cli + arguments, [&capabilities] {
    ::prctl(PR_SET_KEEPCAPS, 1);
    become_nobody();
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    for (const int number : capabilities) {
      auto& set = sets.at(static_cast<std::size_t>(number / 32));
      set.effective = set.permitted = set.inheritable |= 1U << number % 32;
    }
    if (::syscall(SYS_capset, &header, sets.data()) != 0) ::_exit(126);
    for (const int number : capabilities)
      ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0);
  });
}

Finished check_works(const Capabilities& capabilities, const Arguments& arguments) {
  Finished finished = run_with(capabilities, arguments);
  INFO(finished.err);
  REQUIRE(finished.status == 0);
  return finished;
}

void check_refused(const Capabilities& capabilities, const Arguments& arguments,
                   const std::string& cause) {
  const Finished finished = run_with(capabilities, arguments);
  CHECK(finished.status != 0);
  CHECK_THAT(finished.err, contains(cause) && contains("\n  fix: "));
}

// The build folder may be closed to that user.
class OpenFolder : ScratchFolder {
 public:
  OpenFolder() { std::filesystem::copy_file(paths::workload, "app"); }
};

bool has_usual_paranoia() {
  if (::secure_getenv("ADDRTOP_TEST_GUEST") != nullptr)
    write_file("/proc/sys/kernel/perf_event_paranoid", "2");
  return runs_if(read_file("/proc/sys/kernel/perf_event_paranoid") == "2\n",
                 "the table is for a kernel.perf_event_paranoid of 2");
}

const Arguments record_of_faults{"record", "--source", "faults"};
const Arguments thirty_pages{"--", "./app", "pages", "30"};

}  // namespace

#define NEEDS_USUAL_PARANOIA() \
  NEEDS_ROOT();                \
  if (!has_usual_paranoia()) return

TEST_CASE("reading a recording needs no capability, only the right to read it",
          "[security][live]") {
  NEEDS_ROOT();
  const OpenFolder folder;
  succeed(addrtop_cli + record_of_faults + only_region + thirty_pages);
  check_refused({}, {"report"}, "recordings are private");
  std::filesystem::permissions("addrtop.data", std::filesystem::perms{0644});
  CHECK(json::parse(check_works({}, {"report", "--format", "json"}).out)["totals"]["kept"] ==
        sum(expected_faults(30)));
  CHECK_THAT(check_works({}, {"export", "--format", "folded"}).out, contains("page"));
}

TEST_CASE("one's own command needs no capability, and BPF needs two", "[security][live]") {
  NEEDS_USUAL_PARANOIA();
  const OpenFolder folder;
  CHECK_THAT(check_works({}, record_of_faults + thirty_pages).err, contains("path mmap"));
  check_equal(traced_faults(), expected_faults(30));

  const Arguments in_kernel = record_of_faults + Arguments{"--path", "bpf"} + thirty_pages;
  CHECK_THAT(check_works({CAP_BPF, CAP_PERFMON}, in_kernel).err, contains("path bpf"));
  check_equal(traced_faults(), expected_faults(30));
  check_refused({CAP_BPF}, in_kernel, "needs CAP_PERFMON");
  check_refused({CAP_PERFMON}, in_kernel, "needs CAP_BPF");
}

TEST_CASE("the whole system needs CAP_PERFMON", "[security][live]") {
  NEEDS_USUAL_PARANOIA();
  const OpenFolder folder;
  std::filesystem::rename("app", "watched-app");
  const Arguments everywhere =
      record_of_faults +
      Arguments{"-a", "--filter", "comm == watched-app", "--", "./watched-app", "pages", "1"};
  check_works({CAP_PERFMON}, everywhere);
  CHECK(report({"--by", "pid"})["totals"]["kept"] > 0);
  check_refused({}, everywhere, "needs CAP_PERFMON");
}

TEST_CASE("another user's process needs CAP_PERFMON, and its names two more", "[security][live]") {
  NEEDS_USUAL_PARANOIA();
  const OpenFolder folder;
  std::filesystem::permissions("app", std::filesystem::perms{0700});
  Process target({"./app", "spin", "600000", "wait"});
  target.wait_for("ready");
  target.send_line();
  const Arguments attach{"trace",    "-e",       "cpu-clock:u", "-p",   target.pid_text(),
                         "--fields", "function", "--duration",  "200ms"};
  check_refused({}, attach, "another user's");
  CHECK_THAT(check_works({CAP_PERFMON, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH}, attach).out,
             contains("spin"));
  for (const int one : {CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH}) {
    CAPTURE(one);
    const Finished finished = check_works({CAP_PERFMON, one}, attach);
    const bool has_names = finished.out.find("spin") != std::string::npos;
    // Some kernels show any process's mappings to CAP_PERFMON.
    if (one == CAP_SYS_PTRACE) CHECK(!has_names);
    if (!has_names) CHECK_THAT(finished.err, contains("warning: "));
  }
}

TEST_CASE("--allocs needs what BPF needs, and on older kernels CAP_SYS_ADMIN", "[security][live]") {
  NEEDS_USUAL_PARANOIA();
  const OpenFolder folder;
  const Arguments probing = record_of_faults + Arguments{"--allocs"} + thirty_pages;
  check_refused({CAP_PERFMON}, probing, "--allocs needs BPF");
  check_works({CAP_SYS_ADMIN}, probing);
  utsname kernel{};
  ::uname(&kernel);
  if (::strverscmp(kernel.release, "6.10") >= 0) {
    check_works({CAP_BPF, CAP_PERFMON}, probing);
  } else if (::strverscmp(kernel.release, "6.6") < 0) {
    check_refused({CAP_BPF, CAP_PERFMON}, probing, "CAP_SYS_ADMIN");
  }
}

TEST_CASE("kernel samples need CAP_PERFMON, and their names CAP_BPF or CAP_SYSLOG",
          "[security][live]") {
  NEEDS_USUAL_PARANOIA();
  const OpenFolder folder;
  const Arguments in_kernel{"record", "-e", "page-faults:k", "--", "./app", "pages", "1"};
  const Arguments by_function = addrtop_cli + Arguments{"report", "--by", "function"};
  check_refused({}, in_kernel, "CAP_PERFMON");
  check_works({CAP_PERFMON}, in_kernel);
  CHECK_THAT(succeed(by_function).err, contains("the kernel hid its symbols"));
  SKIP_UNLESS(read_file("/proc/sys/kernel/kptr_restrict") != "2\n", "kernel.kptr_restrict is 2");
  for (const int second : {CAP_BPF, CAP_SYSLOG}) {
    check_works({CAP_PERFMON, second}, in_kernel);
    const Finished named = succeed(by_function);
    CHECK_THAT(named.out + named.err,
               contains("FUNCTION") && !contains("[kernel]") && !contains("hid"));
  }
}

TEST_CASE("physical addresses need CAP_PERFMON", "[security][live]") {
  NEEDS_USUAL_PARANOIA();
  const OpenFolder folder;
  const Arguments physical = record_of_faults + Arguments{"--phys-data"} + thirty_pages;
  check_refused({}, physical, "CAP_PERFMON");
  check_works({CAP_PERFMON}, physical);
  CHECK(std::ranges::any_of(trace("addr,phys_addr"),
                            [](const Row& row) { return !row.at("phys_addr").empty(); }));
}

TEST_CASE("stat needs no capability for one's own user mode, and CAP_PERFMON for more",
          "[security][live]") {
  NEEDS_USUAL_PARANOIA();
  const OpenFolder folder;
  const Arguments counting{"stat", "-e", "page-faults"};
  const auto said = [](const Finished& finished) { return finished.out + finished.err; };
  CHECK_THAT(said(check_works({}, counting + thirty_pages)), contains("user mode only"));
  CHECK_THAT(said(check_works({CAP_PERFMON}, counting + thirty_pages)),
             contains("page-faults") && !contains("user mode only"));
  check_works({CAP_PERFMON}, counting + Arguments{"-a"} + thirty_pages);
  check_refused({}, counting + Arguments{"-a"} + thirty_pages, "needs CAP_PERFMON");
}

// What it keeps, and that this is enough, is in agent_privileges_test.cc.
TEST_CASE("the agent's drop needs three capabilities, and keeps none of them", "[security][live]") {
  NEEDS_USUAL_PARANOIA();
  const Process target({"cat"});
  const Arguments agent{"agent",  "--listen", "127.0.0.1:0",    "--source",
                        "faults", "--user",   "4242",           "--duration",
                        "10ms",   "-p",       target.pid_text()};
  const Capabilities all{CAP_PERFMON, CAP_SETUID, CAP_SETGID, CAP_SETPCAP};
  CHECK_THAT(check_works(all, agent).err, contains("running as 4242, with CAP_PERFMON\n"));
  for (const int missing : {CAP_SETUID, CAP_SETGID, CAP_SETPCAP}) {
    Capabilities fewer = all;
    std::erase(fewer, missing);
    check_refused(fewer, agent, "cannot drop to the user 4242");
  }
}
