// Files that perf wrote on real hardware, against what perf itself printed for them.
#include <filesystem>
#include <regex>

#include "support/addrtop.h"

using namespace test;

namespace {

std::vector<Row> expected_samples(const std::string& name) {
  const std::string path = capture(name + ".expected.tsv");
  return parse_table(
      std::filesystem::exists(path) ? read_file(path) : succeed({"zcat", path + ".gz"}).out, '\t');
}

void check_fields(const std::vector<Row>& ours, const std::vector<Row>& perfs) {
  REQUIRE(ours.size() == perfs.size());
  for (std::size_t i = 0; i < ours.size(); ++i) {
    Row expected = perfs[i];
    for (auto& [name, value] : expected) {
      const bool zero_is_absent = name == "addr" || name == "weight";
      if (value == "-" || (zero_is_absent && number(value) == 0)) value.clear();
    }
    expected["time"] = expected.extract("time_ns").mapped();
    expected["latency"] = expected.extract("weight").mapped();
    if (ours[i] != expected) REQUIRE(json(ours[i]) == json(expected));
  }
}

// The file's name and its count of SAMPLE records, from each row of the README's tables.
std::map<std::string, std::uint64_t> sample_counts() {
  std::map<std::string, std::uint64_t> counts;
  const std::regex row(R"(^\| `(.*\.perf\.data)` \|[^|]*\|[^|]*\| (\d+) \|)");
  for (const std::string& line : split(read_file(capture("README.md")), '\n')) {
    if (std::smatch match; std::regex_search(line, match, row)) counts[match[1]] = number(match[2]);
  }
  REQUIRE(counts.size() >= 27);
  return counts;
}

const char* const all_fields = "pid,tid,cpu,time,ip,addr,latency,data_src,event";
constexpr std::array memory_captures{"pebs-mem-broadwell", "pebs-loadlat-skylake-server",
                                     "pebs-loadlat-ivybridge-rhel6", "ibs-cycles-zen5",
                                     "pebs-cycles-addr-skylake"};

}  // namespace

TEST_CASE("memory captures read as perf reads them") {
  NEEDS_CAPTURES();
  for (const std::string name : memory_captures) {
    INFO(name);
    check_fields(trace(all_fields, {"-i", capture(name + ".perf.data")}), expected_samples(name));
  }
}

TEST_CASE("memory captures come through the kernel unchanged") {
  NEEDS_CAPTURES();
  NEEDS_ROOT();
  const ScratchFolder folder;
  for (const std::string name : memory_captures) {
    INFO(name);
    succeed(addrtop_cli + Arguments{"record", "--replay", capture(name + ".perf.data")});
    check_fields(trace(all_fields), expected_samples(name));
  }
}

TEST_CASE("the BPF filter keeps Broadwell's 70 loads of 100 cycles or more", "[threads]") {
  NEEDS_CAPTURES();
  NEEDS_ROOT();
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "--replay", capture("pebs-mem-broadwell.perf.data"),
                                  "--min-latency", "100"});

  std::vector<Row> slow;
  std::uint64_t quick_cycles = 0;
  for (const Row& row : expected_samples("pebs-mem-broadwell")) {
    const std::uint64_t weight = number(row.at("weight"));
    if (weight >= 100) slow.push_back(row);
    if (weight < 100) quick_cycles += weight;
  }
  check_fields(trace(all_fields), slow);
  const json result = report();
  CHECK(result["totals"] == json{{"seen", 2449}, {"filtered", 2367}, {"kept", 70}, {"lost", 12}});
  CHECK(result["filtered_latency_sum"] == quick_cycles);
  CHECK(result["source"] == "replay");
  CHECK(result["path"] == "bpf");
  CHECK(result["latency_unit"] == "cycles");
}

TEST_CASE("every capture keeps the SAMPLE records that its README counts") {
  NEEDS_CAPTURES();
  for (const auto& [name, count] : sample_counts()) {
    INFO(name);
    const json result = report({"-i", capture(name)});
    // One has no such record, and its samples are the branches of its trace.
    CHECK((result["source"] == "cs_etm" ? 0 : result["totals"]["kept"].get<std::uint64_t>()) ==
          count);
    CHECK(result["complete"] == true);
  }
}

TEST_CASE("every capture keeps them through a replay too") {
  NEEDS_CAPTURES();
  NEEDS_ROOT();
  const ScratchFolder folder;
  for (const auto& [name, count] : sample_counts()) {
    INFO(name);
    succeed(addrtop_cli + Arguments{"record", "--replay", capture(name)});
    CHECK(report()["totals"]["kept"] == count);
  }
}

TEST_CASE("Broadwell's levels are those of its data_src words") {
  NEEDS_CAPTURES();
  std::map<std::string, int> counts;
  const json result = report({"-i", capture("pebs-mem-broadwell.perf.data"), "--by", "op,level"});
  for (const json& row : result["rows"]) {
    counts[row["op"].get<std::string>() + " " + row["level"].get<std::string>()] = row["samples"];
    if (row["op"] == "store") CHECK(row["latency_sum"].is_null());
  }
  // Counted in the expected file, and decoded by hand from the kernel's header.
  CHECK(counts == std::map<std::string, int>{{"load L1", 1079},
                                             {"load LFB", 57},
                                             {"load L2", 11},
                                             {"load L3", 26},
                                             {"load L3-miss", 6},
                                             {"load RAM", 1},
                                             {"store L1", 1241},
                                             {"store L1-miss", 16}});
}

TEST_CASE("call chains match perf script's") {
  NEEDS_CAPTURES();
  const std::string file = capture("callchain-sandybridge.perf.data");
  // perf goes on with whatever was in the register, and we stop at the first that is not code.
  struct Chain {
    std::string frames;
    std::optional<std::size_t> first_unknown;  // in `frames`
  };
  std::vector<Chain> expected(1);
  for (const std::string& line : split(
           succeed({"perf", "script", "-f", "-i", file, "-F", "ip,dso", "--max-stack", "1000"}).out,
           '\n')) {
    Chain& chain = expected.back();
    if (line.find_first_not_of(" \t") != std::string::npos) {
      if (!chain.first_unknown && line.ends_with("([unknown])"))
        chain.first_unknown = chain.frames.size();
      // perf prints offsets into the files that it knows, which keep an address's last 12 bits.
      chain.frames += hex(std::stoull(line, nullptr, 16) & 0xfff) + " ";
    } else if (!chain.frames.empty()) {
      expected.emplace_back();
    }
  }
  expected.pop_back();
  std::vector<std::string> ours;
  for (const Row& row : trace("callchain", {"-i", file})) {
    ours.emplace_back();
    for (const std::string& frame : split(row.at("callchain"), ' '))
      ours.back() += frame == "[broken]" ? frame : hex(number(frame) & 0xfff) + " ";
  }
  REQUIRE(ours.size() == 1768);
  REQUIRE(expected.size() == 1768);
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const auto& [frames, first_unknown] = expected[i];
    const std::size_t end = ours[i].find('[');
    REQUIRE(ours[i].substr(0, end) == frames.substr(0, end));
    if (end != std::string::npos) REQUIRE(end >= first_unknown.value_or(frames.size()));
  }
}

TEST_CASE("branch stacks match perf script's, and --branches counts them") {
  NEEDS_CAPTURES();
  const std::string file = capture(GENERATE("lbr-skylake.perf.data", "lbr-amd-spec.perf.data",
                                            "lbr-raw-callchain-sandybridge.perf.data",
                                            "branch-hwindex-etm-injected.perf.data"));
  CAPTURE(file);
  std::vector<std::string> expected;
  std::map<std::string, std::array<std::uint64_t, 3>> sums;  // count, mispredicted and cycles
  for (const std::string& line :
       split(succeed({"perf", "script", "-f", "--no-itrace", "-i", file, "-F", "brstack"}).out,
             '\n')) {
    expected.emplace_back();
    for (const std::string& entry : split(line, ' ')) {
      // from/to/prediction/transaction/abort/cycles/...
      const auto parts = split(entry, '/');
      if (parts.size() < 6) continue;
      const std::string edge = parts[0] + "/" + parts[1];
      expected.back() += edge + "/" + parts[2] + "/" + (parts[5] == "0" ? "-" : parts[5]) + " ";
      auto& sum = sums[edge];
      sum = {sum[0] + 1, sum[1] + (parts[2] == "M" ? 1 : 0), sum[2] + number(parts[5])};
    }
  }
  std::vector<std::string> ours;
  for (const Row& row : trace("branches", {"-i", file}))
    ours.push_back(row.at("branches").empty() ? "" : row.at("branches") + " ");
  REQUIRE(ours.size() == expected.size());
  for (std::size_t i = 0; i < ours.size(); ++i) REQUIRE(ours[i] == expected[i]);

  sums.erase("0x0/0x0");
  REQUIRE(!sums.empty());
  decltype(sums) reported;
  const auto or_zero = [](const std::string& cell) { return cell.empty() ? 0 : number(cell); };
  for (const Row& row :
       parse_table(succeed(addrtop_cli + Arguments{"report", "-i", file, "--branches", "--top", "0",
                                                   "--format", "csv"})
                       .out,
                   ',')) {
    auto& sum = reported[row.at("from") + "/" + row.at("to")];
    sum = {sum[0] + number(row.at("count")), sum[1] + or_zero(row.at("mispredicted")),
           sum[2] + or_zero(row.at("cycles"))};
  }
  CHECK((reported == sums));
}
