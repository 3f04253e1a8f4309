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

TEST_CASE("DWARF that is larger than the agent's memory gives members", "[agent][members]") {
  NEEDS_ROOT();
  NEEDS_PLAIN_BUILD("it measures resident memory");
  const std::string packing = GENERATE("none", "zlib");
  INFO(packing);
  const ScratchFolder scratch;
  // A unit of 80 MB comes first, and the search for the definition of Item reads through it.
  write_file("ballast.s",
             ".section .debug_abbrev\n"
             "forms: .byte 1, 0x11, 1, 0, 0,  2, 0x34, 0, 3, 8, 0, 0,  0\n"
             ".section .debug_info\n"
             ".long 2f - 1f\n1: .short 4\n.long forms\n.byte 8, 1\n"
             ".rept 40000\n.byte 2\n.fill 1000, 1, 65\n.byte 0\n.endr\n"
             ".rept 40000\n.byte 2\n.fill 1000, 1, 66\n.byte 0\n.endr\n"
             ".byte 0\n2:\n");
  write_file("item.h", "struct Item { virtual ~Item(); long pad[1000]; long stock; };\n");
  write_file("item.cc", "#include \"item.h\"\nItem::~Item() {}\n");
  write_file("main.cc",
             "#include <sys/mman.h>\n#include <unistd.h>\n#include \"item.h\"\n"
             "__attribute__((noinline)) void fill(Item* item) { item->stock = 1; }\n"
             "int main() { for (char c; read(0, &c, 1) == 1;)\n"
             "  fill((Item*)mmap(0, 1 << 16, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }\n");
  succeed({"c++", "-w", "-g", "-O1", "ballast.s", "main.cc", "item.cc", "-o", "large",
           "-Wl,--compress-debug-sections=" + packing});
  Process program({"./large"});
  RunningAgent agent(program, every_fault + Arguments{"--filter", R"(mapping == "[anon]")"});
  wait_until(
      [&] {
        program.send_line();
        return agent.value("addrtop_member_events_total", R"(member="Item.stock")") != 0;
      },
      "the member");
  CHECK(peak_mebibytes_of(agent) < 64);
}

TEST_CASE("samples whose members must wait for the budget count as pending", "[agent][members]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  // The savings of this budget cannot pay for unpacking 20 MB.
  write_file(
      "ballast.s",
      ".section .debug_info\n.long 2f - 1f\n1: .short 4\n.long 0\n.byte 8\n.fill 20000000\n2:\n");
  write_file("main.c",
             "#include <sys/mman.h>\n#include <unistd.h>\nstruct Item { long stock; };\n"
             "int main(void) { for (char c; read(0, &c, 1) == 1;)\n"
             "  ((struct Item*)mmap(0, 1, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))->stock = 1; }\n");
  succeed(
      {"cc", "-g", "main.c", "ballast.s", "-o", "packed", "-Wl,--compress-debug-sections=zlib"});
  Process program({"./packed"});
  RunningAgent agent(
      program, {"--source", "faults", "--budget", "0.1%", "--filter", R"(mapping == "[anon]")"});
  wait_until(
      [&] {
        program.send_line();
        return agent.value("addrtop_member_samples_total", R"(member="[pending]")") != 0;
      },
      "a pending sample");
}

TEST_CASE("static functions of one name have a series each", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  const auto [build, first, second] = GENERATE(table<std::string, std::string, std::string>(
      {{"gcc", "a.c", "b.c"}, {"clang -fuse-ld=mold", "a.c", "b.c"}, {"gcc -flto", "#1", "#2"}}));
  INFO(build);
  const std::string statics =
      "static volatile char table[1 << 16];\nstatic void work(void) { table[1 << 15] = 1; }\n";
  write_file(
      "a.c",
      statics +
          "#include <unistd.h>\nvoid two(void);\n"
          "static void alone(void) { table[1 << 14] = 1; }\n"
          "int main(void) { char c; read(0, &c, 1); work(); two(); alone(); read(0, &c, 1); }\n");
  write_file("b.c", statics + "void two(void) { work(); }\n");
  succeed({"sh", "-c", build + " -w a.c b.c -o app"});
  Process program({"./app"});
  const RunningAgent agent(program, every_fault);
  program.send_line();
  for (const std::string& name :
       {"work (" + first + ")", "work (" + second + ")", std::string("alone")})
    agent.wait_for_value("addrtop_function_samples_total", "function=\"" + name + "\"", 1);
}

TEST_CASE("a stripped Go program has its functions in the metrics", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  write_file("app.go",
             "package main\nimport \"os\"\nvar table [1 << 20]byte\n//go:noinline\n"
             "func touch() { table[1<<19] = 1 }\n"
             "func main() { c := []byte{0}; os.Stdin.Read(c); touch(); os.Stdin.Read(c) }\n");
  succeed({"sh", "-c", "HOME=$PWD CGO_ENABLED=0 go build -ldflags='-s -w' app.go"});
  Process program({"./app"});
  const RunningAgent agent(program, every_fault);
  program.send_line();
  agent.wait_for_value("addrtop_function_samples_total", R"(function="main.touch")", 1);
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
