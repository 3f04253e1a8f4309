// For a guest whose CPU 0 is on node 0, and whose CPU 1 is on node 1.
#include "support/pages.h"

using namespace test;

namespace {

// The workload's thread `reader` runs on CPU 1. At a higher rate, the emulator would take several
// samples in one place. With few samples, nothing tells that the block outgrows a cache.
json numa_of_reader(const std::string& variant, const std::string& path) {
  PagesProgram({"afar", "128", "0", variant})
      .record({"--source", "timer", "-F", "100", "--path", path}, 15000 * millisecond);
  return any_report({"--numa"})["numa"];
}

void keep_pages_in_place() {
  REQUIRE(::secure_getenv("ADDRTOP_TEST_GUEST") != nullptr);
  REQUIRE(read_file("/sys/devices/system/node/online") == "0-1\n");
  write_file("/proc/sys/kernel/numa_balancing", "0");
}

}  // namespace

TEST_CASE("the remote share falls once the reader touches its memory first", "[.][two-nodes]") {
  keep_pages_in_place();
  const ScratchFolder folder;
  const json before = numa_of_reader("remote", "bpf");
  INFO(report_text({"--numa"}));
  CHECK(before["remote_share"] > 0.8);
  CHECK(pick(before["objects"], {"name", "cpu_nodes", "memory_nodes"}).at(0) ==
        json{"[anon]", "1", "0"});
  CHECK(before["threads"].at(0)["name"] == "reader");
  CHECK_THAT(advice_of_kind("numa").at(0)["text"], contains("It is used on node 1"));
  CHECK(report({"--by", "pagesize", "--filter", "node == 0"})["rows"].at(0)["pagesize"] == 4096);

  const json after = numa_of_reader("local", "mmap");
  CHECK(after["samples"] > 50);
  CHECK(after["remote_share"] < 0.1);
  CHECK(advice_of_kind("numa") == json::array());
}

TEST_CASE("huge pages are told by their frames on a kernel that cannot scan", "[.][two-nodes]") {
  keep_pages_in_place();
  const ScratchFolder folder;
  PagesProgram program({"afar", "16", "0", "huge"});
  REQUIRE(program.bytes_in_huge_pages() >= 16 * mebibyte);
  program.record({"--source", "timer", "-F", "100"}, 2000 * millisecond);
  CHECK(report({"--by", "pagesize", "--filter", "node == 0"})["rows"].at(0)["pagesize"] ==
        2 * mebibyte);
}

TEST_CASE("the first touch of remote memory is found from faults, and from time",
          "[.][two-nodes]") {
  keep_pages_in_place();
  const ScratchFolder folder;
  for (const std::string source : {"faults", "timer"}) {
    // Under emulation the timer follows the reader to its CPU seconds late, and a page's node can
    // be asked for only while the process lives.
    const char* rounds = source == "timer" ? "15000" : "3000";
    Recording recording(Arguments{"--source", source, "-o", source, "--"} + pages_workload +
                        Arguments{"afar", "64", rounds});
    REQUIRE(recording.finish().status == 0);
  }
  for (const bool has_faults : {true, false}) {
    const Arguments inputs =
        Arguments{"--numa", "-i", "timer"} + (has_faults ? Arguments{"-i", "faults"} : Arguments{});
    INFO(report_text(inputs));
    const json object = any_report(inputs)["numa"]["objects"].at(0);
    CHECK_THAT(object["first_touch_function"], contains("fill_block"));
    CHECK(object["first_touch_thread"] == "pages");
    CHECK(object["first_touch_node"] == 0);
    CHECK(object["first_touch_inferred"] == !has_faults);
  }
}
