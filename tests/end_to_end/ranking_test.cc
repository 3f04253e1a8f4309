// The default ranking, what it says of timer samples, and several files together.
#include <sys/stat.h>

#include "support/made_up_run.h"
#include "support/report_rows.h"

using namespace test;

namespace {

constexpr u64 kernel_ip = 0xffff'ffff'8100'0000;

// 100 samples: 60 with an address, 25 in user code without one, and 15 in the kernel.
MadeUpRun mixed_ticks() {
  MadeUpRun made_up;
  made_up.mapping(100, 0x400000, 0x2000, "/nowhere/app", 0, 0x3000)
      .mapping(100, 0x10000, 0x1000, "[heap]")
      .tick({.addr = 0x10000, .ip = 0x400010}, 50)
      .tick({.addr = 0x10040, .ip = 0x400020, .recovery = AT_RECOVERED_AT_BRANCH_TARGET}, 10)
      .tick({.ip = 0x400030, .recovery = AT_REGISTER_OVERWRITTEN}, 20)
      .tick({.ip = 0x400040, .recovery = AT_NO_MEMORY_OPERAND}, 5)
      .tick({.ip = kernel_ip, .recovery = AT_KERNEL_MODE}, 15);
  return made_up;
}

// One process, in which `object` takes `samples`.
MadeUpRun& spend(MadeUpRun& made_up, const std::string& object, u64 start, int samples) {
  return made_up.mapping(100, start, 0x1000, object).tick({.addr = start}, samples);
}

}  // namespace

TEST_CASE("the default ranking has each row's hottest instruction and lines", "[ranking]") {
  const ScratchFolder folder;
  mixed_ticks().save();
  const std::vector<std::string> members{"object",           "samples", "hottest_ip",
                                         "hottest_location", "lines",   "spread"};
  const json rows = report()["rows"];
  CHECK(pick(rows, members).at(0) == json{"[heap]", 60, "0x400010", "app+0x3010", 2, "few"});
  CHECK(pick(rows[0]["code"], {"ip", "samples"}) == rows_of({{"0x400010", 50}, {"0x400020", 10}}));
  CHECK(pick(rows, {"object", "lines", "spread"}).at(1) == json{nullptr, nullptr, nullptr});
  CHECK(pick(json(parse_table(report_text({"--format", "csv"}), ',')), members).at(0) ==
        json{"[heap]", "60", "0x400010", "app+0x3010", "2", "few"});
  CHECK_FALSE(report({"--by", "line"})["rows"][0].contains("lines"));
}

TEST_CASE("a few samples never pass for a few hot lines", "[ranking]") {
  const ScratchFolder folder;
  const auto spread = [](u64 lines, int samples_each) {
    MadeUpRun made_up;
    made_up.mapping(100, 0x10000, 0x100000, "[heap]");
    for (u64 line = 0; line < lines; ++line)
      made_up.tick({.addr = 0x10000 + 64 * line}, samples_each);
    made_up.save();
    const json row = report()["rows"].at(0);
    CHECK(row["lines"] == lines);
    return row["spread"];
  };
  CHECK(spread(1, 19) == nullptr);
  CHECK(spread(1, 20) == "few");
  CHECK(spread(8, 100) == "few");
  CHECK(spread(12, 2) == "spread");
  CHECK(spread(500, 3) == "spread");
}

TEST_CASE("timer reports split the time by mode and by what became of the address", "[ranking]") {
  const ScratchFolder folder;
  mixed_ticks().save();
  for (const Arguments& keys : {Arguments{}, Arguments{"--by", "line"}}) {
    const json result = report(keys);
    const json& time = result["time_split"];
    CHECK(result["measures"] == "time");
    CHECK(pick({time["user"], time["kernel"], time["with_address"], time["less_certain"],
                time["no_address"]},
               {"share"}) == rows_of({{0.85}, {0.15}, {0.6}, {0.1}, {0.4}}));
    CHECK(pick(time["reasons"], {"recovery", "samples"}) ==
          rows_of({{"register-overwritten", 20}, {"kernel", 15}, {"no-memory-operand", 5}}));
    CHECK(pick(time["no_address_instructions"], {"ip", "recovery", "share"}) ==
          rows_of({{"0x400030", "register-overwritten", 0.2},
                   {"0x400040", "no-memory-operand", 0.05}}));
    CHECK_THAT(report_text(keys), contains("time, not access counts: 100 ms") &&
                                      contains("85% user and 15% kernel") &&
                                      contains("10% less certain") && contains("0x400030"));
  }
  CHECK(pick(report()["time_split"]["kernel_functions"], {"samples"}) == rows_of({{15}}));
  CHECK_THAT(succeed(test::addrtop_cli + Arguments{"report", "--format", "csv"}).err,
             contains("40% has none"));
}

TEST_CASE("an aggregated timer file tells only what it kept", "[ranking]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  made_up.info.aggregated = ::addrtop::Grouping{{::addrtop::Field::line}};
  made_up.tick({.addr = 0x10000, .recovery = 0}, 3).tick({.recovery = 0});
  for (const at_sample* sample : made_up.samples.batch())
    const_cast<at_sample*>(sample)->flags &= static_cast<u16>(~AT_HAS_IP);
  made_up.save();
  const json time = report()["time_split"];
  CHECK(json{time["user"], time["less_certain"], time["no_address"]["share"]} ==
        json{nullptr, nullptr, 0.25});
}

TEST_CASE("a timer run without samples says why", "[ranking]") {
  const ScratchFolder folder;
  MadeUpRun().save();
  CHECK_THAT(report_text(), contains("too little CPU time"));
}

TEST_CASE("long names are shortened in tables, and only there", "[ranking]") {
  const ScratchFolder folder;
  const std::string name = "cache<" + std::string(200, 'x') + ">::entries";
  const std::string plain = "first" + std::string(200, 'y') + "last";
  MadeUpRun made_up;
  spend(spend(made_up, name, 0x10000, 2), plain, 0x20000, 1).save();
  const std::string table = report_text();
  CHECK_THAT(table, contains(" cache<>::entries ") && contains(" firsty") && contains("ylast "));
  for (const std::string& line : split(table, '\n')) {
    CHECK(std::ranges::count_if(line, [](char byte) { return (byte & 0xc0) != 0x80; }) <= 100);
  }
  CHECK(report()["rows"][0]["object"] == name);
  CHECK_THAT(report_text({"--format", "csv"}), contains(name));
}

TEST_CASE("files merge by name, and never by pid or address", "[ranking]") {
  const ScratchFolder folder;
  for (const u64 base : {0x400000U, 0x500000U}) {
    MadeUpRun made_up;
    made_up.info.host.name = hex(base);
    made_up.mapping(100, base, 0x1000, "/nowhere/app").mapping(100, 0x10000, 0x1000, "[heap]");
    made_up.tick({.addr = 0x10000, .ip = base + 16}, 3).save(hex(base));
  }
  const Arguments both{"-i", "0x400000", "0x500000"};
  CHECK(pick(report(both)["rows"], {"object", "samples", "lines", "hottest_share"}) ==
        rows_of({{"[heap]", 6, 2, 1}}));
  for (const char* key : {"line", "pid", "tid"}) {
    CHECK(pick(report(both + Arguments{"--by", key})["rows"], {"input", "samples"}) ==
          rows_of({{"0x400000", 3}, {"0x500000", 3}}));
  }
}

TEST_CASE("a diff shows a fix that the shares hide", "[diff]") {
  const ScratchFolder folder;
  MadeUpRun before;
  spend(spend(spend(before, "fixed", 0x10000, 900), "steady", 0x20000, 90), "gone", 0x30000, 10);
  before.save("old");
  MadeUpRun after;
  spend(spend(spend(after, "fixed", 0x50000, 90), "steady", 0x60000, 85), "fresh", 0x70000, 25);
  after.save("new");

  const Arguments diff{"--diff", "old", "new"};
  const json result = any_report(diff);
  CHECK(json{result["comparable"], result["old"]["totals"]["kept"],
             result["new"]["totals"]["kept"]} == json{true, 1000, 200});
  CHECK(pick(result["rows"],
             {"object", "change", "delta", "significant", "old_share", "new_share"}) ==
        rows_of({{"fixed", "colder", -810e6, true, 0.9, 0.45},
                 {"fresh", "hotter", 25e6, true, 0, 0.125},
                 {"gone", "colder", -10e6, true, 0.01, 0},
                 {"steady", "colder", -5e6, false, 0.09, 0.425}}));
  CHECK_THAT(report_text(diff), contains("-810 ms") && contains("+25.0 ms") &&
                                    contains("~ -5.00 ms") && contains("(-80%)"));
  CHECK(pick(json(parse_table(report_text(diff + Arguments{"--format", "csv", "--top", "1"}), ',')),
             {"object", "old_weight", "new_weight"}) ==
        rows_of({{"fixed", "900000000", "90000000"}}));

  after.info.source = "pebs";
  after.save("new");
  const json mixed = any_report(diff);
  CHECK(mixed["comparable"] == false);
  CHECK(pick(mixed["rows"], {"object", "change", "delta", "delta_share"}).at(1) ==
        json{"steady", "hotter", nullptr, 0.335});
  CHECK_THAT(report_text(diff), contains("Only shares compare"));
}

TEST_CASE("a diff takes two files, and keys that are names", "[diff]") {
  const ScratchFolder folder;
  mixed_ticks().save("a");
  CHECK_THAT(report_text({"--diff", "a", "a"}), contains("No row changed"));
  check_refusal({"--diff", "a"}, "two files");
  check_refusal({"--diff", "a", "a", "--by", "line"}, "by name");
  check_refusal({"--diff", "a", "a", "-i", "a"}, "does not go with -i");
}

TEST_CASE("-o writes a private file, and never over an input", "[ranking]") {
  const ScratchFolder folder;
  mixed_ticks().save();
  CHECK(report_text({"-o", "out"}).empty());
  CHECK(read_file("out") == report_text());
  struct stat file {};
  REQUIRE(::stat("out", &file) == 0);
  CHECK((file.st_mode & 0777) == 0600);
  check_refusal({"-o", "./addrtop.data"}, "is an input too");
}
