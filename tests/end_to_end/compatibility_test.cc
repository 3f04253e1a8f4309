// Recordings that a release has stored must stay readable, so these files are never made anew.
// They hold made-up samples, and the CSV is what `perf script` printed for those.
#include "support/addrtop.h"

using namespace test;

TEST_CASE("recordings of format version 1 open whole") {
  const std::string stem = paths::source_folder + std::string("/tests/recordings/version-1");
  const std::vector<Row> expected = parse_table(read_file(stem + ".csv"), ',');
  REQUIRE(expected.size() == 200);
  CHECK((trace("tid,cpu,ip,addr,latency", {"-i", stem + ".data"}) == expected));

  using Sums = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;
  Sums by_line;
  for (const Row& sample : expected) {
    auto& [samples, latency] = by_line[hex(number(sample.at("addr")) / 64 * 64)];
    ++samples;
    latency += number(sample.at("latency"));
  }
  for (const std::string& file : {stem + ".data", stem + "-counts.data"}) {
    const json result = report({"-i", file, "--by", "line"});
    CHECK(result["complete"] == true);
    Sums reported;
    for (const json& row : result["rows"])
      reported[row["line"].get<std::string>()] = {row["samples"], row["latency_sum"]};
    CHECK(reported == by_line);
  }
}
