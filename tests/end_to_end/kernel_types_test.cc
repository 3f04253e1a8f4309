// Types and per-CPU variables in the kernel's samples. The analysis has tests of its own.
#include <filesystem>

#include "support/made_up_run.h"
#include "support/report_rows.h"

using namespace test;

TEST_CASE("a recording's own events name the kernel's accesses and per-CPU variables",
          "[members]") {
  using Kind = ProcessEvent::Kind;
  constexpr u64 code = 0xffff'ffff'8100'0000;
  constexpr u64 area = 0xffff'8880'0000'0000;
  const auto access = [](u64 ip, u32 reason, const char* type, const char* member) {
    return ProcessEvent{.kind = Kind::kernel_access,
                        .pid = ::addrtop::kernel_pid,
                        .start = ip,
                        .length = 4,
                        .protection = reason,
                        .name = member,
                        .build_id = type};
  };
  const ScratchFolder folder;
  MadeUpRun()
      .event(access(code, 0, "rq", "rq.clock"))
      .event(access(code + 4, 5, "", ""))
      .event(access(code + 8, 99, "page", "page.flags"))
      .event({.kind = Kind::per_cpu_area, .pid = ::addrtop::kernel_pid, .start = area})
      .event({.kind = Kind::per_cpu_variable,
              .pid = ::addrtop::kernel_pid,
              .start = 0x100,
              .length = 0x40,
              .name = "runqueues"})
      .tick({.addr = area + 0x108, .ip = code, .recovery = AT_RECOVERED_IN_KERNEL})
      .tick({.addr = area + 0x140, .ip = code + 4, .recovery = AT_RECOVERED_IN_KERNEL})
      .tick({.addr = area - 8, .ip = code + 8, .recovery = AT_RECOVERED_IN_KERNEL})
      .tick({.addr = area, .ip = code + 12, .recovery = AT_RECOVERED_IN_KERNEL})
      .tick({.op = 0, .ip = code, .recovery = AT_INTERRUPTS_OFF})
      .save();
  Arguments named;
  for (const Row& sample : trace("field,type,member,untyped"))
    named.push_back(sample.at("field") + ',' + sample.at("type") + ',' + sample.at("member") + ',' +
                    sample.at("untyped"));
  CHECK(named == Arguments{"runqueues+0x8,rq,rq.clock,", "[kernel],,,outside-type",
                           "[kernel],,,kernel", "[kernel],,,kernel", ",,,kernel"});
}

// Not for the guests: an emulator takes interrupts only at jumps, where the timer finds no address.
TEST_CASE("the running kernel's accesses have types, also for a reader without privileges",
          "[members][threads][statistical]") {
  NEEDS_ROOT();
  SKIP_UNLESS(std::filesystem::exists("/sys/kernel/btf/vmlinux") &&
                  succeed({"uname", "-m"}).out == "x86_64\n" &&
                  read_file("/proc/sys/kernel/kptr_restrict") != "2\n",
              "it takes x86-64, BTF and the kernel's addresses");
  const ScratchFolder folder;
  succeed({"sh", "-c", "cp $0 reader; chmod a+rX . reader", paths::addrtop});
  const Arguments of_tasks{"trace",
                           "-i",
                           "addrtop.data",
                           "--format",
                           "csv",
                           "--fields",
                           "addr,type,member",
                           "--filter",
                           "type == task_struct"};
  // getppid() goes from the current task to its parent.
  std::string found;
  for (int milliseconds = 250; found.find(",task_struct,task_struct.") == std::string::npos;
       milliseconds *= 2) {
    REQUIRE(milliseconds <= 32'000);
    succeed(addrtop_cli + Arguments{"record", "--source", "timer", "-F", "4001", "--",
                                    paths::workloads_folder + std::string("/patterns/patterns"),
                                    "syscalls", std::to_string(milliseconds)});
    found = succeed(addrtop_cli + of_tasks).out;
  }
  succeed({"chmod", "a+r", "addrtop.data"});
  CHECK(run(Arguments{"./reader"} + of_tasks, become_nobody).out == found);
}
