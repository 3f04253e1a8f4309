#include <sys/stat.h>

#include <filesystem>
#include <sstream>

#include "support/addrtop.h"
#include "support/perf_data.h"

using namespace test;

namespace {

constexpr std::uint64_t from_ram =
    PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, LOC_RAM);
constexpr std::uint64_t from_l1 = PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, L1);
const std::string kept_columns =
    "time,pid,tid,comm,cpu,ip,addr,mapping,latency,period,op,level,callchain";

// perf.data cannot say that a chain is broken.
std::vector<Row> without_flags(std::vector<Row> rows) {
  for (Row& row : rows) {
    std::string& chain = row.at("callchain");
    chain.resize(std::min({chain.size(), chain.find(" [broken]"), chain.find("[broken]")}));
  }
  return rows;
}

// 30 samples from RAM of 300 cycles, 70 from L1 of 10, and one that has neither; 5 are lost.
void write_known_samples(const std::string& thread_name = "server") {
  PerfData data;
  data.comm(1, 100, 100, thread_name, true).mapping(2, 100, 0x10000, 0x1000, "/data/table");
  data.mapping(2, 100, 0x20000, 0x1000, "/data/index");
  std::uint64_t time = 10;
  for (int count = 0; count < 30; ++count) {
    data.sample({.time = time++,
                 .addr = 0x10040,
                 .weight = 300,
                 .data_src = from_ram,
                 .period = 7,
                 .chain = {PERF_CONTEXT_USER, 0x401000, 0x402000}});
  }
  for (int count = 0; count < 70; ++count)
    data.sample({.time = time++,
                 .cpu = 1,
                 .addr = 0x20080,
                 .weight = 10,
                 .data_src = from_l1,
                 .period = 7});
  write_file("in.data", data.sample({.time = time}).lost(5).file());
}

Finished export_as(const std::string& format, const Arguments& flags = {"-i", "in.data"}) {
  return succeed(addrtop_cli + Arguments{"export", "--format", format, "-o", "out"} + flags);
}

bool is_installed(const std::string& program) { return shell("command -v " + program).status == 0; }

std::string pprof(const Arguments& flags) {
  return succeed(Arguments{"go", "tool", "pprof", "-nodefraction=0"} + flags + Arguments{"out"})
      .out;
}

std::map<std::string, std::uint64_t> folded_counts() {
  std::map<std::string, std::uint64_t> counts;
  std::istringstream text(read_file("out"));
  for (std::string line; std::getline(text, line);)
    counts[line.substr(0, line.rfind(' '))] += number(line.substr(line.rfind(' ') + 1));
  return counts;
}

std::uint64_t folded_total() {
  std::uint64_t total = 0;
  for (const auto& [stack, count] : folded_counts()) total += count;
  return total;
}

// The sum of the first column, over the lines that hold `word`.
std::uint64_t column_total(const std::string& table, const std::string& word) {
  std::uint64_t total = 0;
  for (const std::string& line : split(table, '\n')) {
    if (line.starts_with('#') || line.find(word) == std::string::npos) continue;
    total += std::stoull(line);
  }
  return total;
}

std::string calls_program() { return paths::workloads_folder + std::string("/unwind/calls-gcc"); }

}  // namespace

TEST_CASE("go tool pprof reads our totals and labels", "[export]") {
  SKIP_UNLESS(is_installed("go"), "go is not installed");
  const ScratchFolder folder;
  write_known_samples();
  export_as("pprof");
  CHECK_THAT(pprof({"-top", "-sample_index=samples"}), contains("100% of 101 total"));
  CHECK_THAT(pprof({"-top", "-sample_index=latency"}), contains("of 9700cycles total"));
  CHECK_THAT(pprof({"-top"}), contains("of 701 total"));
  CHECK_THAT(pprof({"-top", "-tagfocus=level=RAM"}), contains("accounting for 210,"));
  CHECK_THAT(pprof({"-top", "-tagfocus=object=index"}), contains("accounting for 490,"));
  CHECK_THAT(pprof({"-comments"}), contains("101 kept + 5 lost"));

  export_as("pprof", {"-i", "in.data", "--min-latency", "100", "--weigh-by", "samples"});
  CHECK_THAT(pprof({"-top"}), contains("100% of 30 total"));
}

TEST_CASE("stacks have the report's shares where periods vary", "[export]") {
  const ScratchFolder folder;
  PerfData data;
  data.comm(1, 100, 100, "rare").comm(1, 200, 200, "flood");
  for (std::uint64_t time = 10; time < 20; ++time) {
    data.sample({.time = time, .weight = 990, .period = 1});
    data.sample({.time = time, .pid = 200, .tid = 200, .weight = 10, .period = 99});
  }
  write_file("in.data", data.file());
  // By events, rare has 10 of 1,000. Its events take 99 times as long, and so half of the latency.
  for (const auto& [sort, weighing, rare, flood] :
       {std::tuple{"samples", "period", 10U, 990U}, {"latency", "latency", 5000U, 5000U}}) {
    const json rows = report({"-i", "in.data", "--by", "comm", "--sort", sort})["rows"];
    for (const json& row : rows) {
      const double part = row["comm"] == "rare" ? rare : flood;
      CHECK(row["share"].get<double>() == Approx(part / (rare + flood)));
    }
    export_as("folded", {"-i", "in.data", "--weigh-by", weighing});
    CHECK(folded_counts() == std::map<std::string, std::uint64_t>{{"rare;[unknown]", rare},
                                                                  {"flood;[unknown]", flood}});
  }
}

TEST_CASE("the latencies of faults stay ns through perf.data", "[export]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "--source", "faults", "--", "ls", "/"});
  export_as("perf", {});
  succeed(addrtop_cli + Arguments{"export", "--format", "perf", "-i", "out", "-o", "twice"});
  for (const char* path : {"out", "twice"}) {
    const json back = report({"-i", path});
    CHECK(json{back["latency_unit"], back["source"]} == json{"ns", "faults"});
    const Arguments slow{"--min-latency", "1us"};
    CHECK(trace("latency", slow + Arguments{"-i", path}) ==
          trace("latency", slow + Arguments{"-i", "addrtop.data"}));
  }
}

TEST_CASE("perf reads our totals, mappings and loss", "[export]") {
  SKIP_UNLESS(is_installed("perf"), "perf is not installed");
  const ScratchFolder folder;
  write_known_samples();
  export_as("perf");
  const std::string table =
      succeed({"perf", "report", "-i", "out", "--mem-mode", "--stdio", "--no-children", "-g",
               "none", "-F", "sample,comm,mem,dso_daddr"})
          .out;
  CHECK_THAT(table, contains("Total Lost Samples: 5"));
  CHECK(column_total(table, "server") == 101);
  CHECK(column_total(table, "RAM hit") == 30);
  CHECK(column_total(table, "index") == 70);
  const std::string weights = succeed({"perf", "script", "-i", "out", "-F", "weight,addr"}).out;
  CHECK(split(weights, '\n').size() >= 101);
  std::uint64_t sum = 0;
  std::istringstream rows(weights);
  for (std::string address, weight; rows >> address >> weight;) sum += number(weight);
  CHECK(sum == 9700);
}

TEST_CASE("an exported perf.data reads back the same, absent values too", "[export]") {
  const ScratchFolder folder;
  write_known_samples();
  export_as("perf");
  const auto rows = trace(kept_columns, {"-i", "out"});
  CHECK(rows == trace(kept_columns, {"-i", "in.data"}));
  REQUIRE(rows.size() == 101);
  for (const char* column : {"addr", "latency", "op", "level"})
    CHECK(rows.back().at(column).empty());
  CHECK(report({"-i", "out"})["totals"]["lost"] == 5);

  struct stat status {};
  REQUIRE(::stat("out", &status) == 0);
  CHECK((status.st_mode & 0777) == 0600);
}

TEST_CASE("real captures keep their samples through every export", "[export]") {
  NEEDS_CAPTURES();
  const ScratchFolder folder;
  int files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(paths::captures_folder)) {
    const std::string path = entry.path();
    if (!entry.is_regular_file() || entry.file_size() > 1'000'000 ||
        !read_file(path).starts_with("PERFILE2"))
      continue;
    CAPTURE(path);
    const std::string columns =
        kept_columns + ",event,phys_addr,instruction_latency,branches,pagesize";
    const auto rows = without_flags(trace(columns, {"-i", path}));
    export_as("perf", {"-i", path});
    CHECK((trace(columns, {"-i", "out"}) == rows));
    if (is_installed("perf") && !rows.empty()) {
      const std::string lines = succeed({"perf", "script", "-i", "out", "-F", "tid"}).out;
      CHECK(static_cast<std::size_t>(std::ranges::count(lines, '\n')) == rows.size());
    }
    export_as("folded", {"-i", path, "--weigh-by", "samples"});
    CHECK(folded_total() == rows.size());
    ++files;
  }
  CHECK(files > 0);
}

TEST_CASE("no name breaks a folded stack", "[export]") {
  const ScratchFolder folder;
  write_known_samples("a;b\nc\x1b 12");
  export_as("folded");
  const std::map<std::string, std::uint64_t> expected{
      {"a:b\\x0ac\\x1b_12;[unknown]", 491}, {"a:b\\x0ac\\x1b_12;[unknown];[unknown]", 210}};
  CHECK(folded_counts() == expected);
  CHECK(succeed(addrtop_cli + Arguments{"export", "-i", "in.data", "--format", "folded"}).out ==
        read_file("out"));
}

TEST_CASE("a live recording is exported with its functions and callers", "[export]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "--source", "faults", "--call-graph", "dwarf", "--",
                                  calls_program()});
  const json whole = report({"--by", "level"});
  const auto kept = whole["totals"]["kept"].get<std::uint64_t>();

  export_as("folded", {});
  CHECK(folded_total() == kept);
  const std::string stacks = read_file("out");
  CHECK_THAT(stacks, contains(";main;descend;descend;descend;descend;with_room;touch 1\n"));
  CHECK_THAT(stacks, contains("calls-gcc;[incomplete];main;with_room;touch 1\n"));
  CHECK_THAT(stacks, contains(";touch;fresh_page;announce;"));

  export_as("perf", {});
  const std::string columns = kept_columns.substr(0, kept_columns.find(",op")) + ",function";
  CHECK((trace(columns, {"-i", "out"}) == trace(columns)));
  if (runs_if(is_installed("perf"), "perf is not installed")) {
    const std::string script = succeed({"perf", "script", "-i", "out"}).out;
    CHECK_THAT(script, contains(" with_room+0x"));
    if (stacks.find(";vfs_read;") != std::string::npos)
      CHECK_THAT(script, contains(" vfs_read+0x"));
    CHECK_THAT(succeed({"perf", "buildid-list", "-i", "out"}).out, contains("calls-gcc"));
  }

  SKIP_UNLESS(is_installed("go"), "go is not installed");
  export_as("pprof", {});
  CHECK_THAT(pprof({"-top"}), contains("100% of " + std::to_string(kept) + " total"));
  const std::string raw = pprof({"-raw"});
  CHECK_THAT(raw, contains(" with_room " + std::string(paths::source_folder) +
                           "/tests/workloads/unwind/calls.cc:"));
  CHECK_THAT(
      raw, contains(calls_program() + " " +
                    shell("readelf -n " + calls_program() + " | awk '/Build ID/ {printf $3}'").out +
                    " [FN]"));
}

TEST_CASE("a replayed timer recording is exported to pprof as CPU time", "[export]") {
  NEEDS_ROOT();
  SKIP_UNLESS(is_installed("go"), "go is not installed");
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "--source", "timer", "-o", "timer.data", "--", "sh",
                                  "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"});
  succeed(addrtop_cli + Arguments{"record", "--replay", "timer.data"});
  export_as("pprof", {});
  CHECK_THAT(pprof({"-raw"}), contains(" cpu/nanoseconds") && !contains("events/count"));
}

TEST_CASE("counts are exported as far as their keys allow", "[export]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_known_samples();
  const auto refusal = [](const std::string& format) {
    const Finished refused =
        run(addrtop_cli + Arguments{"export", "--format", format, "-o", "refused"});
    CHECK(refused.status == 2);
    CHECK_FALSE(std::filesystem::exists("refused"));
    return refused.err;
  };
  succeed(addrtop_cli + Arguments{"record", "--replay", "in.data", "--by", "ip"});
  export_as("folded", {});
  CHECK(folded_total() == 701);
  export_as("folded", {"--weigh-by", "samples"});
  CHECK(folded_total() == 101);
  CHECK_THAT(refusal("perf"), contains("perf.data needs single samples"));

  succeed(addrtop_cli + Arguments{"record", "--replay", "in.data", "--by", "mapping"});
  CHECK_THAT(refusal("folded"), contains("tell no code"));
  SKIP_UNLESS(is_installed("go"), "go is not installed");
  export_as("pprof", {});
  CHECK_THAT(pprof({"-top", "-sample_index=latency", "-tagfocus=object=table"}),
             contains("accounting for 9000cycles"));
}

TEST_CASE("export says what is wrong", "[export]") {
  const ScratchFolder folder;
  write_known_samples();
  const Arguments exporting = addrtop_cli + Arguments{"export", "-i", "in.data"};
  CHECK_THAT(run(exporting).err, contains("add --format"));
  CHECK_THAT(run(exporting + Arguments{"--format", "json"}).err, contains("pprof folded perf"));
  CHECK_THAT(shell(addrtop_cli[0] + " export -i in.data --format perf -o - | cat").err,
             contains("not to a pipe"));
  CHECK_THAT(run(exporting + Arguments{"--format", "perf", "--weigh-by", "samples"}).err,
             contains("--weigh-by is for stacks"));
  const Finished full = run(exporting + Arguments{"--format", "pprof", "-o", "/dev/full"});
  CHECK(full.status == 1);
  CHECK_THAT(full.err, contains("No space left"));
}
