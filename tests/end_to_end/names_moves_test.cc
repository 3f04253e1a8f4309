// Names of memory that changes without an announcement by the kernel.
#include <sched.h>
#include <sys/syscall.h>

#include <csignal>

#include "support/named_faults.h"

using namespace test;
using namespace test::names;

TEST_CASE("memory that mremap moves or grows has its own name at once", "[names][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  CAPTURE(path);
  const std::string truth = record_truth({program("moves"), "moved"}, {"--path", path});
  const auto faults = pair_up(truth, trace_names().out);
  CHECK(faults.size() == 8);
  check_names(faults, "");
}

TEST_CASE("memory that is unmapped has no name", "[names][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Finished run = succeed(addrtop_cli + Arguments{"record", "-e", "page-faults", "-c", "1",
                                                       "--", program("moves"), "removed"});
  const auto faults = pair_up(run.out, trace_names().out);
  CHECK(faults.size() == 4);
  check_names(faults, "");
}

TEST_CASE("the heap keeps its name when it grows in separate mappings", "[names][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string truth = record_truth({program("moves"), "heap"});
  const auto faults = pair_up(truth, trace_names().out);
  CHECK(faults.size() == 4);
  check_names(faults, "");
}

TEST_CASE("a mapping that adjoins the heap is no part of it", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string truth = record_truth({program("moves"), "adjoin"});
  const auto faults = pair_up(truth, trace_names().out);
  CHECK(faults.size() == 2);
  check_names(faults, "");
}

TEST_CASE("a shared segment has one name before and after it is unlinked", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string truth = record_truth({program("moves"), "shared"});
  const auto faults = pair_up(truth, trace_names().out);
  REQUIRE(faults.size() == 2);
  check_names(faults, "");
  CHECK(faults[0].traced.at("mapping") == faults[1].traced.at("mapping"));
}

TEST_CASE("a program whose exec was lost in an overrun has its names", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  CAPTURE(path);
  write_file("flood.c",
             "#include <sys/mman.h>\n#include <unistd.h>\n"
             "int main(void) { char c; read(0, &c, 1);\n"
             "  for (int i = 0; i < 30000; i++) munmap(mmap(0, 1, 1, MAP_PRIVATE | MAP_ANONYMOUS, "
             "-1, 0), 1);\n"
             "  return execl(\"./after\", \"after\", 0); }\n");
  write_file("after.c",
             "#include <unistd.h>\nvolatile char table[1 << 16];\n"
             "int main(void) { char c; write(1, \"ready\", 5); read(0, &c, 1);\n"
             "  table[1 << 15] = 1; return read(0, &c, 1); }\n");
  succeed({"sh", "-c", "cc -w flood.c -o flood && cc -w after.c -o after"});
  Process target({"taskset", "-c", std::to_string(::sched_getcpu()), "./flood"});
  wait_until([&] { return read_file("/proc/" + target.pid_text() + "/comm") == "flood\n"; },
             "the exec");
  Process tracing(addrtop_cli + Arguments{"trace", "--source", "faults", "--path", path, "--format",
                                          "csv", "--fields", "comm,object,function", "-p",
                                          target.pid_text()});
  tracing.wait_for(", path ");
  tracing.pause();
  target.send_line();
  target.wait_for("ready");
  tracing.signal(SIGCONT);
  target.send_line();
  tracing.wait_for("after,table,main\n");
  target.send_line();
  CHECK(tracing.finish().err.find("set-id") == std::string::npos);
}

TEST_CASE("without BPF, memory that mremap has moved over a file loses that file's name",
          "[names]") {
  NEEDS_ROOT();
  Process tracing(
      addrtop_cli + Arguments{"trace", "--source", "faults", "--format", "csv", "--fields",
                              "addr,mapping", "--", program("lives"), "remap"},
      [] { block_system_call(SYS_bpf); });
  tracing.wait_for("\n0x");
  wait_until([&] { return tracing.err().find("0x") != std::string::npos; }, "the address");
  const std::string said = tracing.err();
  const std::size_t start = said.find("0x");
  tracing.wait_for(said.substr(start, said.find('\n', start) - start) + ",[anon]\n");
  CHECK(tracing.finish().status == 0);
}
