// The agent's metrics by function, by kind of fault and by kind of CPU time.
#include "support/agent.h"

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
