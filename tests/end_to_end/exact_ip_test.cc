// Which samples have an ip that is exact enough for a type, from each source and file.
#include "support/perf_data.h"
#include "support/report_rows.h"
#include "support/shop.h"

using namespace test;

namespace {

std::vector<std::string> reasons_in(const std::string& file) {
  std::vector<std::string> reasons;
  for (const Row& sample : trace("untyped", {"-i", file})) reasons.push_back(sample.at("untyped"));
  return reasons;
}

}  // namespace

// No code is mapped in these two tests, so an exact ip shows as no-code.
TEST_CASE("a timer sample's recovery tells whether its ip is the access", "[members]") {
  const ScratchFolder folder;
  MadeUpRun()
      .tick({.addr = 0x1000})
      .tick({.recovery = AT_REGISTER_OVERWRITTEN})
      .tick({.recovery = AT_NO_MEMORY_OPERAND})
      .tick({.recovery = AT_UNKNOWN_PREDECESSOR})
      .tick({.ip = 0xffff'ffff'8100'0000, .recovery = AT_KERNEL_MODE})
      .save();
  CHECK(reasons_in("addrtop.data") ==
        Arguments{"no-code", "no-code", "no-access", "inexact-ip", "kernel"});
  CHECK(report({"--filter", "untyped == no-code"})["totals"]["kept"] == 2);
  check_refusal({"--filter", "untyped == hidden"}, "hidden");
}

TEST_CASE("the marks of exact ips in perf.data decide, and outlast a replay and an export",
          "[members]") {
  const ScratchFolder folder;
  PerfData data;
  data.sample({.time = 1, .addr = 0x1000, .is_exact = true}).sample({.time = 2, .addr = 0x1000});
  write_file("in.data", data.sample({.time = 3, .addr = 0x1000, .is_exact = true}).file());
  const Arguments expected{"no-code", "inexact-ip", "no-code"};
  CHECK(reasons_in("in.data") == expected);
  succeed(addrtop_cli + Arguments{"export", "-i", "in.data", "--format", "perf", "-o", "out.data"});
  CHECK(reasons_in("out.data") == expected);

  NEEDS_ROOT();
  succeed(addrtop_cli + Arguments{"record", "--replay", "in.data"});
  CHECK(reasons_in("addrtop.data") == expected);
  succeed(addrtop_cli + Arguments{"record", "--replay", "in.data", "--by", "untyped"});
  CHECK(pick(report()["rows"], {"untyped", "samples"}) ==
        rows_of({{"no-code", 2}, {"inexact-ip", 1}}));
}

TEST_CASE("an event with skid gives no type", "[members]") {
  NEEDS_ROOT();
  const std::string path = GENERATE("bpf", "mmap");
  const ScratchFolder folder;
  Service meter({"meter"}, {}, shop::program);
  succeed(addrtop_cli + Arguments{"record", "-e", "task-clock:u", "-c", "1000000", "--path", path,
                                  "--duration", "300ms", "-p", meter.pid_text()});
  CHECK(pick(report({"--by", "member,untyped"})["rows"], {"member", "untyped"}) ==
        rows_of({{nullptr, "inexact-ip"}}));
}

TEST_CASE("the fault of an instruction's fetch has no type", "[members]") {
  NEEDS_ROOT();
  const std::string path = GENERATE("bpf", "mmap");
  const ScratchFolder folder;
  succeed(addrtop_cli +
          Arguments{"record", "--source", "faults", "--path", path, "--", shop::program});
  int fetches = 0;
  for (const Row& fault : trace("addr,ip,member,untyped")) {
    if (fault.at("addr") != fault.at("ip")) continue;
    ++fetches;
    CHECK(fault.at("member") + fault.at("untyped") == "no-access");
  }
  CHECK(fetches > 0);
}
