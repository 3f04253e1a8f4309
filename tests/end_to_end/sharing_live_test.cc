// Not for the guests: an emulator takes interrupts only at jumps, where the timer finds no address.
// From `record` to a named verdict, on programs that know their own truth.
#include <filesystem>
#include <set>
#include <sstream>

#include "support/report_rows.h"

using namespace test;

namespace {

// What the workload printed.
struct SharingTruth {
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  std::set<std::uint64_t> tids;
};

SharingTruth record_sharing(const std::string& kind, const std::string& path = "addrtop.data") {
  std::istringstream told(
      succeed(addrtop_cli + Arguments{"record", "--source", "timer", "-o", path, "--",
                                      paths::workloads_folder + std::string("/sharing/sharing"),
                                      kind})
          .out);
  SharingTruth truth;
  std::string name;
  for (std::uint64_t value = 0; told >> name >> value;) {
    if (name == "tid") truth.tids.insert(value);
    if (name == "first") truth.first = value;
    if (name == "second") truth.second = value;
  }
  return truth;
}

std::set<std::uint64_t> numbers_in(const json& rows, const std::string& member) {
  std::set<std::uint64_t> numbers;
  for (const json& row : rows) {
    const json& value = row.at(member);
    numbers.insert(value.is_string() ? number(value) : value.get<std::uint64_t>());
  }
  return numbers;
}

std::string srcline_of_the_write() {
  const std::string source =
      read_file(paths::source_folder + std::string("/tests/workloads/sharing/sharing.cc"));
  const std::string before = source.substr(0, source.find("// the write"));
  return "sharing.cc:" + std::to_string(1 + std::ranges::count(before, '\n'));
}

}  // namespace

TEST_CASE("false sharing ranks first by name, and padding is seen to cure it",
          "[sharing][statistical]") {
  NEEDS_ROOT();
  NEEDS_TWO_CPUS();
  const ScratchFolder folder;
  const SharingTruth truth = record_sharing("false");
  const json rows = any_report({"--sharing"})["rows"];
  CHECK(pick(rows, {"line", "object", "verdict"}) ==
        rows_of({{hex(truth.first), "stats", "false"}}));
  CHECK(pick(rows.at(0)["offsets"], {"offset", "width", "field"}) ==
        rows_of({{0, 8, "stats.hits"}, {8, 8, "stats.misses"}}));
  CHECK(numbers_in(rows[0]["threads"], "tid") == truth.tids);
  CHECK(pick(report()["rows"], {"object", "lines", "spread"}).at(0) == json{"stats", 1, "few"});
  CHECK_THAT(split(report_text(), '\n').at(0),
             contains("stats.hits") && contains(", falsely shared with stats.") &&
                 contains("stats.misses") && contains("written by worker") &&
                 contains(" at " + srcline_of_the_write()));

  record_sharing("padded", "padded.data");
  CHECK(report({"-i", "padded.data"})["rows"].at(0)["object"] == "padded_stats");
  CHECK(any_report({"--sharing", "-i", "padded.data"})["rows"].empty());
  CHECK_THAT(report_text({"--diff", "addrtop.data", "padded.data"}),
             contains("falsely shared") && contains("no costly sharing"));
}

TEST_CASE("one counter of two threads is truly shared", "[sharing][statistical]") {
  NEEDS_ROOT();
  NEEDS_TWO_CPUS();
  const ScratchFolder folder;
  const SharingTruth truth = record_sharing("true");
  const json rows = any_report({"--sharing"})["rows"];
  CHECK(pick(rows, {"line", "verdict"}) == rows_of({{hex(truth.first), "true"}}));
  CHECK(pick(rows.at(0)["offsets"], {"field", "tids"}) == rows_of({{"stats.hits", truth.tids}}));
}

TEST_CASE("one counter of two processes is truly shared at different addresses",
          "[sharing][statistical]") {
  NEEDS_ROOT();
  NEEDS_TWO_CPUS();
  const ScratchFolder folder;
  const SharingTruth truth = record_sharing("memfd");
  REQUIRE(truth.first != truth.second);
  const json rows = any_report({"--sharing"})["rows"];
  CHECK(pick(rows, {"pids", "verdict"}) == rows_of({{truth.tids, "true"}}));
  CHECK(numbers_in(rows.at(0)["threads"], "line") == std::set{truth.first, truth.second});
}

TEST_CASE("anonymous shared memory is shared across a fork", "[sharing][statistical]") {
  NEEDS_ROOT();
  NEEDS_TWO_CPUS();
  const ScratchFolder folder;
  const SharingTruth truth = record_sharing("anonymous");
  CHECK(pick(any_report({"--sharing"})["rows"], {"line", "pids", "verdict"}) ==
        rows_of({{hex(truth.first), truth.tids, "false"}}));
}

TEST_CASE("private copies, a line that is handed on, and one on one CPU are not shared",
          "[sharing]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const SharingTruth truth = record_sharing(GENERATE("forked", "handed-on", "one-cpu"));
  const std::string line = "addr in " + hex(truth.first) + ".." + hex(truth.first + 64);
  CHECK(numbers_in(report({"--by", "tid", "--filter", line})["rows"], "tid") == truth.tids);
  CHECK(any_report({"--sharing"})["rows"].empty());
}

TEST_CASE("time in the kernel has its function and the user function that called in",
          "[ranking][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "--source", "timer", "--", "dd", "if=/dev/urandom",
                                  "of=/dev/null", "bs=1M", "count=100"});
  const json time = report()["time_split"];
  CHECK(time["kernel"]["share"] > 0.8);
  const json& hottest = time["kernel_functions"].at(0);
  CHECK_THAT(hottest["caller"].get<std::string>(), contains(caller_of_read()));
  CHECK(read_file("/proc/kallsyms").find(' ' + hottest["function"].get<std::string>() + '\n') !=
        std::string::npos);
}

TEST_CASE("the first screen of a stripped Redis points at its hash look-up",
          "[ranking][statistical]") {
  NEEDS_ROOT();
  SKIP_UNLESS(shell("command -v redis-server && command -v redis-benchmark").status == 0,
              "redis-server and redis-tools are not installed");
  const ScratchFolder folder;
  Process server({"redis-server", "--port", "0", "--unixsocket", "socket", "--save", "",
                  "--enable-debug-command", "yes"});
  wait_until([] { return shell("redis-cli -s socket ping").out == "PONG\n"; }, "Redis to start");
  succeed({"redis-cli", "-s", "socket", "debug", "populate", "2000000"});
  Recording recording({"--source", "timer", "-F", "4000", "-p", server.pid_text()});
  succeed({"redis-benchmark", "-s", "socket", "-q", "-n", "1000000", "-r", "2000000", "-P", "200",
           "-c", "2", "get", "key:__rand_int__"});
  recording.stop();

  const json rows = report()["rows"];
  INFO(report_text());
  const auto first_screen = rows.begin() + 5;
  const auto row = std::find_if(rows.begin(), first_screen, [](const json& candidate) {
    return candidate["object"] == "[anon]" &&
           (candidate["function"] == "dictFind" || candidate["function"] == "dictFindByHash");
  });
  REQUIRE(row != first_screen);
  CHECK((*row)["spread"] == "spread");

  // In Debian's build the code's offsets in the file are its addresses.
  const std::string location = (*row)["hottest_location"];
  const std::string binary = std::filesystem::read_symlink("/proc/" + server.pid_text() + "/exe");
  const std::string listing =
      succeed({"objdump", "--disassemble=" + (*row)["function"].get<std::string>(),
               "--no-show-raw-insn", binary})
          .out;
  const std::size_t start = listing.find(' ' + location.substr(location.find("+0x") + 3) + ":\t");
  REQUIRE(start != std::string::npos);
  const std::string instruction = listing.substr(start, listing.find('\n', start) - start);
  CHECK_THAT(instruction,
             (contains("(%r") && !contains("lea") && !contains("%rip") && !contains("%rsp")) ||
                 contains("[x"));
}
