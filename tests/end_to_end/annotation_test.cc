// report --annotate, beside objdump.
#include <regex>

#include "support/made_up_run.h"
#include "support/visited_items.h"

using namespace test;

namespace {

// The mnemonics of a function, by address.
std::map<std::uint64_t, std::string> mnemonics_by_objdump(const std::string& function) {
  std::map<std::uint64_t, std::string> mnemonics;
  const std::regex instruction(R"(^ *([0-9a-f]+):\t(\w+).*)");
  const Finished dumped =
      succeed({"objdump", "-Mintel", "--no-show-raw-insn", "--disassemble=" + function, "app"});
  for (const std::string& line : split(dumped.out, '\n')) {
    if (std::smatch found; std::regex_match(line, found, instruction))
      mnemonics[std::stoull(found[1], nullptr, 16)] = found[2];
  }
  return mnemonics;
}

std::string annotated(const Arguments& flags = {}) {
  return succeed(Arguments{"env", "COLUMNS=200"} + addrtop_cli + Arguments{"report", "--annotate"} +
                 flags)
      .out;
}

}  // namespace

TEST_CASE("a function is listed with its source, its code and its members",
          "[annotate][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  visited_items::build("gcc", visited_items::scattered);
  visited_items::record();
  const json function = visited_items::rows_of({"--annotate"}).at(0);
  CHECK(function["function"] == "visit_items");
  CHECK(function["unlisted_share"] == 0);
  const auto mnemonics = mnemonics_by_objdump("visit_items");
  REQUIRE(function["instructions"].size() == mnemonics.size());
  std::map<std::string, double> shares;
  int samples = 0;
  for (const json& row : function["instructions"]) {
    const std::string mnemonic = mnemonics.at(number(row["address"]));
    // The two have different names for some jumps, for no-ops, and for a move of 64 bits.
    if (mnemonic == "add" || mnemonic == "mov" || mnemonic == "imul")
      CHECK(row["instruction"].get<std::string>().starts_with(mnemonic + " "));
    samples += row["samples"].get<int>();
    if (row["type"] != "Item") continue;
    shares[row["member"]] += row["share"].get<double>();
    CHECK(row["source"] == "sum += VISIT; /* the line of the accesses */");
  }
  CHECK(samples == function["samples"]);
  CHECK(shares.size() == 3);
  CHECK(shares["Item.id"] + shares["Item.price"] + shares["Item.stock"] > 0.6);

  const std::string text = annotated({"visit_items"});
  CHECK(std::regex_search(text, std::regex(R"(visit\.c:\d+  sum \+= VISIT;)")));
  CHECK(std::regex_search(text, std::regex(R"(0x\w+ +\w+ .*(\+0x70|#0x70)\] +Item\.price\n)")));
  const auto rows = parse_table(annotated({"visit_items", "--format", "csv"}), ',');
  CHECK(rows.size() == mnemonics.size());

  const Finished unknown = run(addrtop_cli + Arguments{"report", "--annotate", "visit"});
  CHECK(unknown.status == 2);
  CHECK_THAT(unknown.err,
             contains("no sample falls in a function 'visit'") && contains("are visit_items"));
}

TEST_CASE("an inlined function is found by its name, with or without its scope", "[annotate]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  visited_items::build("g++", visited_items::scattered + R"(
namespace shop { template <int N> inline long worth(const Item& item) { return item.price * N + item.id; } })",
                       "shop::worth<3>(*item)");
  visited_items::record();
  for (const char* name : {"worth", "shop::worth", "shop::worth<3>"}) {
    const json rows = visited_items::rows_of({"--annotate", name});
    REQUIRE(rows.size() == 1);
    CHECK_THAT(rows[0]["function"], contains("shop::worth"));
  }
  CHECK_THAT(annotated(), contains("item.h:9 in shop::worth"));
}

TEST_CASE("source is not shown if it has changed, or is no source file", "[annotate]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  visited_items::build("gcc", visited_items::scattered);
  visited_items::record(64);
  REQUIRE_THAT(annotated(), contains("sum += VISIT"));
  succeed({"sh", "-ec", "cp -p visit.c secret; sed -i 1d visit.c; touch -d tomorrow visit.c"});
  CHECK_THAT(annotated(),
             !contains("random = ") && contains("newer than the binary") && contains("Item.price"));
  succeed({"ln", "-sf", "secret", "visit.c"});
  CHECK_THAT(annotated(), !contains("sum += VISIT") && contains("cannot be read"));
}

TEST_CASE("without the code, the sampled instructions are listed alone", "[annotate]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  made_up.mapping(100, 0x400000, 0x2000, "/nowhere/app").tick({.ip = 0x400010}, 30).save();
  const json function = visited_items::rows_of({"--annotate"}).at(0);
  CHECK(function["instructions"].at(0)["address"] == "0x10");
  CHECK(function["instructions"][0]["samples"] == 30);
  CHECK(function["instructions"][0]["instruction"].is_null());
  CHECK_THAT(function["notes"].at(0), contains("only the samples are listed"));
}
