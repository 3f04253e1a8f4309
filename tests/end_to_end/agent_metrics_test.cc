// The agent's metrics by function, by member, by kind of fault and by kind of CPU time.
#include "support/agent.h"
#include "support/sanitizers.h"
#include "support/shop.h"

namespace test {
namespace {

TEST_CASE("faults are counted by kind and by function", "[agent]") {
  NEEDS_ROOT();
  Service service({"copy", "1"});
  RunningAgent agent(service, every_fault + Arguments{"--filter", "object == ledger"});
  service.work();
  agent.wait_for_value("addrtop_samples_total", kept_label, 128);
  CHECK(agent.value("addrtop_faults_total", R"(process="service",fault="first-touch")") == 64);
  CHECK(agent.value("addrtop_faults_total", R"(process="service",fault="copy-on-write")") == 64);
  CHECK(agent.value("addrtop_fault_seconds_total", "copy-on-write") > 0);
  CHECK(agent.value("addrtop_function_events_total", R"(function="write_ledger")") == 128);
  CHECK(agent.value("addrtop_function_latency_seconds_total", "write_ledger") ==
        agent.value("addrtop_object_latency_seconds_total", "ledger"));
}

TEST_CASE("faults are counted by member, in a bounded number of series", "[agent][members]") {
  NEEDS_ROOT();
  NEEDS_PLAIN_BUILD("the agent reads DWARF only while its resident memory is small");
  const bool has_room = GENERATE(true, false);
  Service orders({"orders"}, {}, shop::program);
  RunningAgent agent(orders, every_fault + Arguments{"--filter", R"(mapping == "[anon]")",
                                                     "--max-series", has_room ? "100" : "1"});
  orders.work();
  const std::string metric = "addrtop_member_events_total";
  agent.wait_for_value(metric, "", 40);
  CHECK(agent.value(metric, "member=\"" + shop::tier) == 30);
  CHECK(agent.value(metric, "member=\"" + (has_room ? shop::price : "other")) == 10);
}

TEST_CASE("DWARF that does not fit in the agent is left closed, with a warning",
          "[agent][members]") {
  NEEDS_ROOT();
  NEEDS_PLAIN_BUILD("it measures resident memory");
  const ScratchFolder scratch;
  write_file("ballast", "");
  std::filesystem::resize_file("ballast", 60 << 20);
  succeed({"objcopy", "--add-section", ".debug_macinfo=ballast", shop::program, "large"});
  Service orders({"orders"}, {}, "./large");
  RunningAgent agent(orders, every_fault);
  orders.work();
  agent.wait_for("do not fit in the agent's memory");
  agent.wait_for_value("addrtop_function_events_total", "set_tier", 30);
  CHECK(agent.value("addrtop_member_events_total") == 0);
  CHECK(agent.value("process_resident_memory_bytes") < 64 << 20);
}

TEST_CASE("the function of a large program is named in little memory", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  // 100,000 symbols of 600 letters are 60 MB of names. `touch` faults on a fresh stack page.
  write_file("main.c",
             "#include <unistd.h>\n"
             "__attribute__((noinline)) void touch(void) { volatile char a[1 << 20]; a[0] = 1; }\n"
             "int main(void) { char c; read(0, &c, 1); touch(); return read(0, &c, 1); }\n");
  write_file("many.s", ".macro one\n.type f\\@" + std::string(600, 'x') + ", %function\nf\\@" +
                           std::string(600, 'x') + ": nop\n.endm\n.rept 100000\none\n.endr\n");
  succeed({"cc", "-w", "main.c", "many.s", "-o", "large"});
  Process program({"./large"});
  RunningAgent agent(program, every_fault + Arguments{"--filter", "addr > 0x700000000000"});
  const double before = agent.value("process_resident_memory_bytes");
  program.send_line();
  agent.wait_for_value("addrtop_function_samples_total", R"(function="touch")", 1);
  CHECK(agent.value("process_resident_memory_bytes") < before + (24 << 20));
}

}  // namespace
}  // namespace test
