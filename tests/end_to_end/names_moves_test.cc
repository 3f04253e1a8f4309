// Names of memory that changes without an announcement by the kernel.
#include <sys/syscall.h>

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

TEST_CASE("a shared segment has one name before and after it is unlinked", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string truth = record_truth({program("moves"), "shared"});
  const auto faults = pair_up(truth, trace_names().out);
  REQUIRE(faults.size() == 2);
  check_names(faults, "");
  CHECK(faults[0].traced.at("mapping") == faults[1].traced.at("mapping"));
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
