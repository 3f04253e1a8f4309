// The names of code and data in one program, and the ways to ask for them.
#include <set>

#include "support/named_faults.h"

using namespace test;
using namespace test::names;

namespace {

std::size_t count_in(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

}  // namespace

TEST_CASE("variables, fields, functions and lines have their names from the source", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string build = GENERATE("gcc5", "gcc4", "gcc_split", "clang5", "clang4");
  INFO(build);
  // Through an exec, after which the shell's mappings must be forgotten.
  const std::string truth = record_truth({"sh", "-c", "exec $0", program(build)});
  const auto faults = pair_up(truth, trace_names().out);
  check_names(faults, "places.cc");
  for (const Fault& fault : faults)
    CHECK(fault.traced.at("mapping") == std::filesystem::canonical(program(build)));
}

TEST_CASE("a stripped program has offsets, one for each function, and one hint", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string whole = program(GENERATE("gcc5", "gcc4", "clang5"));
  INFO(whole);
  succeed({"strip", "-o", "app", whole});
  const std::string truth = record_truth({"./app"});
  for (const auto& [expected, traced] : pair_up(truth, trace_names().out)) {
    CHECK(traced.at("object") == "app");
    CHECK(traced.at("field") == "app");
    if (expected.at("function") != "main" && expected.at("function") != "worker") continue;
    const std::string symbol = expected.at("function") == "main" ? "main" : "worker()";
    CHECK(traced.at("function") == "app+" + hex(start_by_nm(whole, symbol)));
    REQUIRE(traced.at("srcline").starts_with("app+0x"));
    CHECK_THAT(succeed({"addr2line", "-i", "-e", whole, traced.at("srcline").substr(4)}).out,
               contains("places.cc:" + expected.at("line")));
  }
  const Arguments report_on = addrtop_cli + Arguments{"report", "--by"};
  const Finished hinted =
      succeed(report_on + Arguments{"object,function,srcline", "--filter", "mapping == app"});
  CHECK(count_in(hinted.err, "no symbols for") == 1);
  CHECK_THAT(hinted.err, contains("/app") && contains("DEBUGINFOD_URLS"));
  CHECK_THAT(succeed(report_on + Arguments{"mapping"}).err, !contains("symbols"));
}

TEST_CASE("without DWARF, symbols still name functions and variables", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  succeed({"strip", "--strip-debug", "-o", "app", program("gcc5")});
  const std::string truth = record_truth({"./app"});
  std::map<std::string, Row> by_field;
  for (const auto& [expected, traced] : pair_up(truth, trace_names().out)) {
    CHECK(traced.at("object") == expected.at("object"));
    by_field[expected.at("field")] = traced;
  }
  CHECK(by_field["stats.misses"]["field"] == "stats+0x8");
  CHECK(by_field["stats.misses"]["function"] == "worker");
  CHECK(by_field["counter"]["field"] == "counter");
  CHECK(by_field["shop::cart.items"]["function"] == "shop::Cart::add");
}

TEST_CASE("filters choose by name, live and from a file", "[names][arm64]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto fields_of = [](const std::vector<Row>& rows) {
    std::multiset<std::string> fields;
    for (const Row& row : rows) fields.insert(row.at("field"));
    return fields;
  };
  using Set = std::multiset<std::string>;
  const std::vector<Row> truth = parse_truth(record_truth({program("gcc5")}));
  const auto kept_by = [&](const std::string& filter) {
    return fields_of(trace("field", {"-i", "addrtop.data", "--filter", filter}));
  };
  CHECK(kept_by("object == stats") == Set{"stats.hits", "stats.misses"});
  CHECK(kept_by("object == stats && function != worker") == Set{"stats.misses"});
  CHECK(kept_by("function == shop::Cart::add && object == shop::cart") == Set{"shop::cart.items"});
  CHECK(kept_by("field == table.slots[3].key") == Set{"table.slots[3].key"});
  CHECK(kept_by("field == 'packet.{ready|dirty}'") == Set{"packet.{ready|dirty}"});
  CHECK(kept_by("object == stats, srcline == places.cc:" + truth.at(0).at("line")) ==
        Set{"stats.hits"});
  CHECK(fields_of(trace("field", {"--source", "faults", "--filter", "object == stats", "--",
                                  program("gcc5")})) == Set{"stats.hits", "stats.misses"});
}

TEST_CASE("trace's table has names in aligned columns, and CSV keeps a chain's addresses",
          "[names][threads]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string truth = record_truth({program("gcc5")}, {"-g"});
  const Arguments only_stats{"-i", "addrtop.data", "--filter", "object == stats"};
  const auto lines = split(succeed(addrtop_cli + Arguments{"trace"} + only_stats).out, '\n');
  REQUIRE(lines.size() == 3);
  const auto under = [&lines](const std::string& heading) {
    return lines[1].substr(lines[0].find(heading));
  };
  CHECK(under("FIELD").starts_with("stats.hits "));
  CHECK(under("FUNCTION").starts_with("worker "));
  CHECK(under("SRCLINE").starts_with("places.cc:" + parse_truth(truth).at(0).at("line") + " "));
  CHECK(under("CALLCHAIN").starts_with("worker < main < "));

  const std::vector<Row> rows = trace("ip,callchain,caller", only_stats);
  CHECK(rows.at(0).at("callchain").starts_with(rows[0].at("ip") + " 0x"));
  CHECK(rows.at(0).at("caller") == "main");
  CHECK(rows.at(1).at("caller") == "worker");  // in which it is inlined
}

TEST_CASE("counts by name equal those of the samples, and cannot be by caller", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string truth = record_truth({program("clang5")}, {"--by", "object,function"});
  std::map<json, int> expected;
  for (const Row& row : parse_truth(truth)) ++expected[{row.at("field"), row.at("function")}];
  const json rows = report({"--by", "field,function"})["rows"];
  for (const json& row : rows) {
    const auto found = expected.find({row["field"], row["function"]});
    if (found != expected.end()) found->second -= row["samples"].get<int>();
  }
  for (const auto& [key, left] : expected) CHECK(json{key, left} == json{key, 0});
  CHECK_FALSE(report()["rows"].at(0).contains("mapping"));

  const Finished refused = run(record_faults + Arguments{"--by", "caller", "--", "true"});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, contains("'caller'"));
}
