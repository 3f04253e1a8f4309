#pragma once

#include <filesystem>

#include "support/addrtop.h"

// The workloads of names/ tell which names their faults must get. These hold addrtop to that.
namespace test::names {

inline std::string program(const std::string& name) {
  return paths::workloads_folder + std::string("/names/") + name;
}

// Binaries that a test has addrtop keep go into its scratch folder.
inline Arguments with_own_cache() {
  return {"env", "-u", "DEBUGINFOD_URLS",
          "XDG_CACHE_HOME=" + std::filesystem::current_path().string()};
}

inline const Arguments record_faults = {paths::addrtop, "record", "--source", "faults"};

struct Fault {
  Row truth;
  Row traced;
};

inline std::vector<Row> parse_truth(const std::string& out) {
  std::vector<Row> truth = parse_table("pid\taddr\tobject\tfield\tfunction\tline\n" + out, '\t');
  REQUIRE(!truth.empty());
  return truth;
}

inline Finished trace_names(const Arguments& prefix = with_own_cache(),
                            const std::string& file = "addrtop.data") {
  return succeed(prefix + addrtop_cli +
                 Arguments{"trace", "-i", file, "--format", "csv", "--fields",
                           "pid,addr,ip,mapping,object,field,function,srcline,caller"});
}

// For each line of the truth, the next sample at its address.
inline std::vector<Fault> pair_up(const std::string& truth, const std::string& traced) {
  std::vector<Row> samples = parse_table(traced, ',');
  std::vector<Fault> faults;
  for (const Row& row : parse_truth(truth)) {
    const auto sample = std::ranges::find_if(samples, [&row](const Row& each) {
      return each.at("addr") == row.at("addr") && each.at("pid") == row.at("pid");
    });
    INFO(row.at("field"));
    REQUIRE(sample != samples.end());
    faults.push_back({row, *sample});
    samples.erase(sample);
  }
  return faults;
}

inline void check_names(const std::vector<Fault>& faults, const std::string& source) {
  for (const auto& [truth, traced] : faults) {
    INFO(truth.at("field"));
    CHECK(traced.at("object") == truth.at("object"));
    CHECK(traced.at("field") == truth.at("field"));
    if (truth.at("function").empty()) continue;
    CHECK(traced.at("function") == truth.at("function"));
    CHECK(traced.at("srcline") == source + ":" + truth.at("line"));
  }
}

// Where nm says that a symbol starts.
inline std::uint64_t start_by_nm(const std::string& file, const std::string& symbol) {
  for (const std::string& line : split(succeed({"nm", "-C", file}).out, '\n')) {
    if (line.ends_with(" " + symbol)) return number("0x" + line.substr(0, line.find(' ')));
  }
  FAIL("nm does not know " << symbol);
  return 0;
}

// Records `command`, and returns its truth.
inline std::string record_truth(const Arguments& command, const Arguments& flags = {}) {
  return succeed(with_own_cache() + record_faults + flags + Arguments{"--"} + command).out;
}

}  // namespace test::names
