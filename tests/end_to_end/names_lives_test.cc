// Names of what comes and goes: stacks, libraries and generated code. And the kernel's.
#include <sys/syscall.h>
#include <unistd.h>

#include <set>

#include "support/named_faults.h"

using namespace test;
using namespace test::names;

namespace {

// The names that /proc/kallsyms has for the last symbol at or before the address.
std::set<std::string> names_by_kallsyms(std::uint64_t address) {
  std::uint64_t best = 0;
  std::set<std::string> names;
  for (const std::string& line : split(read_file("/proc/kallsyms"), '\n')) {
    const std::uint64_t start = std::stoull(line, nullptr, 16);
    if (start > address || start < best) continue;
    if (std::exchange(best, start) != start) names.clear();
    const std::string name = line.substr(19);
    names.insert(name.substr(0, name.find_first_of(".\t")));
  }
  return names;
}

std::string perf_map_of(const std::string& pid) { return "/tmp/perf-" + pid + ".map"; }

// The map is gone by the time of the report.
Row trace_jit(const std::string& lines, const std::string& then) {
  const std::string truth = record_truth({program("lives"), "jit", lines, then});
  std::filesystem::remove(perf_map_of(parse_truth(truth).at(0).at("pid")));
  return pair_up(truth, trace_names().out).at(0).traced;
}

}  // namespace

TEST_CASE("a stack has its thread's name, however short its life", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string truth = record_truth({program("lives"), "threads"});
  const auto faults = pair_up(truth, trace_names().out);
  CHECK(faults.size() == 12);
  check_names(faults, "lives.cc");
  for (const Fault& fault : faults) CHECK(fault.traced.at("mapping") == fault.truth.at("object"));
}

TEST_CASE("a library's .bss keeps its names while memory beside it comes and goes", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string truth = record_truth({program("lives"), "merge", program("")});
  const auto faults = pair_up(truth, trace_names().out);
  REQUIRE(faults.size() == 1);
  check_names(faults, "plugin.cc");
}

TEST_CASE("a library's names end when its addresses pass on", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments command{program("lives"), "plugins", program("")};
  const std::string truth = record_truth(command);
  const auto faults = pair_up(truth, trace_names().out);
  REQUIRE(faults.size() == 3);
  REQUIRE(faults[0].truth.at("addr") == faults[1].truth.at("addr"));
  REQUIRE(faults[0].traced.at("ip") == faults[1].traced.at("ip"));
  check_names(faults, "plugin.cc");

  for (const std::string key : {"object", "function"}) {
    const std::vector<Row> expected = parse_truth(record_truth(command, {"--by", key}));
    std::map<std::string, int> counts;
    const json rows = report({"--by", key == "object" ? "addr,object" : "function"})["rows"];
    for (const json& row : rows) {
      if (key == "function" || row["addr"] == expected[0].at("addr"))
        counts[row[key].is_null() ? "" : row[key].get<std::string>()] = row["samples"];
    }
    INFO(rows);
    CHECK(counts[expected[0].at(key)] > 0);
    CHECK(counts[expected[0].at(key)] == counts[expected[1].at(key)]);
    if (key == "object") CHECK(counts["[anon]"] == 1);
  }
}

TEST_CASE("generated code is named from the perf map of its process", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  SECTION("even if the map is written long after the samples") {
    const Row row = trace_jit("@ 10 LazyCompile:*add app.js:3\n", "late");
    CHECK(row.at("function") == "LazyCompile:*add app.js:3");
  }
  SECTION("however its lines are spelled") {
    CHECK(trace_jit("\ufeff0x@ 0X10\tadd \r\nnonsense\r\n1000 10 other", "exit").at("function") ==
          "add");
  }
  SECTION("but not from one that another user owns") {
    CHECK(trace_jit("@ 10 planted\n", "give-away").at("function") == "[anon]+0x0");
  }
  SECTION("and not by one of two lines that could each be meant") {
    const std::string then = GENERATE("exit", "late");
    CAPTURE(then);
    CHECK(trace_jit("@ 10 first\n1 ffffffffffff second\n", then).at("function") == "[anon]+0x0");
  }
}

TEST_CASE("a runtime without a perf map gets the command that makes one", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  std::filesystem::copy_file(program("lives"), "node");
  std::filesystem::copy_file(program("libapple.so"), "libjvm.so");
  const bool is_java = GENERATE(true, false);
  const Arguments start =
      is_java ? Arguments{"env", "LD_PRELOAD=./libjvm.so", program("lives")} : Arguments{"./node"};
  const Row fault = parse_truth(record_truth(start + Arguments{"jit", "@", "exit"})).at(0);
  std::filesystem::remove(perf_map_of(fault.at("pid")));
  const std::string said = succeed(addrtop_cli + Arguments{"report", "--by", "function", "--filter",
                                                           "addr == " + fault.at("addr")})
                               .err;
  CHECK_THAT(said, contains(is_java ? "'jcmd " + fault.at("pid") + " Compiler.perfmap'"
                                    : "'node --perf-basic-prof'"));
  CHECK_THAT(said, !contains("perf-PID.map"));
}

TEST_CASE("a perf map is found in a container's own /tmp, by its own pid", "[names]") {
  NEEDS_ROOT();
  SKIP_UNLESS(run({"unshare", "-m", "-p", "-f", "true"}).status == 0, "cannot make namespaces");
  const ScratchFolder folder;
  // The program is opened before /tmp is covered, since it may be in there.
  Process live(addrtop_cli +
               Arguments{"trace",
                         "--source",
                         "faults",
                         "--format",
                         "csv",
                         "--fields",
                         "function",
                         "--",
                         "unshare",
                         "-m",
                         "-p",
                         "-f",
                         "--mount-proc",
                         "sh",
                         "-ec",
                         "exec 9< $0; mount -t tmpfs none /tmp; exec /proc/self/fd/9 \"$@\"",
                         program("lives"),
                         "jit",
                         "@ 10 inside\n",
                         "repeat"});
  live.wait_for("\ninside\n");
  CHECK(live.finish().status == 0);
}

TEST_CASE("kernel symbols are in the recording, for a reader without privileges", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const bool has_bpf = GENERATE(true, false);
  INFO(has_bpf);
  const Finished recorded =
      run(record_faults + Arguments{"-g", "--", program("lives"), "kernel"}, [has_bpf] {
        if (!has_bpf) block_system_call(SYS_bpf);
      });
  REQUIRE(recorded.status == 0);
  succeed({"sh", "-c", "cp $0 reader; chmod -R a+rX .", paths::addrtop});
  const Finished traced = run({"./reader", "trace", "-i", "addrtop.data", "--format", "csv",
                               "--fields", "pid,addr,ip,function,callchain"},
                              become_nobody);
  const Row sample = pair_up(recorded.out, traced.out).at(0).traced;
  CHECK(names_by_kallsyms(number(sample.at("ip"))).contains(sample.at("function")));

  const Arguments only_it{"trace", "-i", "addrtop.data", "--filter",
                          "addr == " + sample.at("addr")};
  CHECK_THAT(succeed(addrtop_cli + only_it).out,
             contains(" < do_syscall_64 < ") || contains(" < el0_svc < "));
  CHECK_THAT(pair_up(recorded.out, trace_names().out).at(0).traced.at("caller"),
             contains(caller_of_read()));
}

TEST_CASE("the vdso has names", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string truth = record_truth({program("lives"), "vdso"});
  // The compiler chooses which half of the result is written first.
  const std::uint64_t place = number(parse_truth(truth).at(0).at("addr"));
  const auto rows = trace("function", {"-i", "addrtop.data", "--filter",
                                       "addr in " + hex(place) + ".." + hex(place + 16)});
  CHECK_THAT(rows.at(0).at("function"), contains("clock_getres"));
}
