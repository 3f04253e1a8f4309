// Working sets, and the advice on huge pages and page faults.
#include "support/pages.h"

using namespace test;

namespace {

const Tick on_small_page{.addr = made_up_block, .page_shift = 12};

MadeUpRun run_of_app(const std::string& huge_page_mode = "madvise") {
  MadeUpRun run;
  run.info.host.huge_page_mode = huge_page_mode;
  run.event({.kind = ProcessEvent::Kind::exec, .pid = 100, .tid = 100, .name = "app"})
      .mapping(100, 0x10000, 0x1000, "/nowhere/libc.so.6")
      .mapping(100, made_up_block, 4096 * mebibyte, "//anon");
  return run;
}

json page_advice_for(const Arguments& arguments, const std::string& kind,
                     const std::string& source = "timer") {
  PagesProgram(arguments).record({"--source", source}, 600 * millisecond);
  return advice_of_kind(kind);
}

}  // namespace

TEST_CASE("a working set tells hot memory from cold, beside what is resident", "[pages]") {
  const ScratchFolder folder;
  MadeUpRun run = run_of_app();
  tick_at_random(run, {.addr = made_up_block, .page_shift = 21}, 4 * mebibyte, 16'000);
  tick_at_random(run, {.addr = made_up_block + 64 * mebibyte, .page_shift = 12}, 200 * mebibyte,
                 4000)
      .event(addrtop::ProcessUsage{.resident = 900 * mebibyte}.as_event(100, 0))
      .tick({.pid = 7, .tid = 7, .addr = made_up_block}, 3)
      .save();

  const json rows = any_report({"--working-set"})["rows"];
  CHECK(pick(rows, {"pid", "comm", "samples", "resident", "huge_page_share"}) ==
        rows_of({{100, "app", 20'000, 900 * mebibyte, 0.8}, {7, nullptr, 3, nullptr, nullptr}}));
  // The hot part has 80% of the samples, and the cold one 20%.
  CHECK_NEAR_SIZE(rows[0]["bytes_50"], 4 * mebibyte * 50 / 80);
  CHECK_NEAR_SIZE(rows[0]["bytes_90"], (4 + 100) * mebibyte);
  CHECK_NEAR_SIZE(rows[0]["bytes_99"], (4 + 190) * mebibyte);
  for (const json& point : rows[0]["curve"]) {
    if (point["bytes"] == 4 * mebibyte) CHECK(point["share"] == Approx(0.8).margin(0.03));
  }
  CHECK(rows[0]["curve"].back()["share"] > 0.99);
  CHECK(rows[1]["bytes_50"].is_null());

  CHECK_THAT(report_text({"--working-set"}),
             contains("100 app") && contains("900 MiB") && contains("too few samples"));
  const auto cells = parse_table(report_text({"--working-set", "--format", "csv"}), ',');
  REQUIRE(cells.size() == 2);
  CHECK(cells[0].at("resident") == std::to_string(900 * mebibyte));
  CHECK(cells[1].at("bytes_99").empty());
}

TEST_CASE("a process whose accesses mostly lack an address has no working set", "[pages]") {
  const ScratchFolder folder;
  MadeUpRun run = run_of_app();
  tick_at_random(run, on_small_page, mebibyte, 1000)
      .tick({.recovery = AT_REGISTER_OVERWRITTEN}, 1001);
  for (const at_sample* sample : run.samples.batch())
    const_cast<at_sample*>(sample)->op = AT_OP_LOAD;
  run.save();
  CHECK(any_report({"--working-set"})["rows"].at(0)["bytes_50"].is_null());
  CHECK_THAT(report_text({"--working-set"}), contains("lack an address") && !contains("too few"));
}

TEST_CASE("counts without pages have no working set", "[pages]") {
  const ScratchFolder folder;
  MadeUpRun run;
  run.info.aggregated = addrtop::Grouping{{addrtop::Field::pid}};
  run.tick({}).save();
  check_refusal({"--working-set"}, "needs the pages");
}

TEST_CASE("huge pages are advised only for wide, scattered access to small pages", "[pages]") {
  const ScratchFolder folder;
  MadeUpRun run = run_of_app();
  SECTION("which this is") {
    tick_at_random(run, on_small_page, 64 * mebibyte, 3000).tick({}, 3000).save();
    const json advice = advice_of_kind("huge-pages");
    REQUIRE(advice.size() == 1);
    CHECK(advice[0]["subject"] == "[anon]");
    // Half of the samples, without the eighth of those that a TLB covers.
    CHECK(advice[0]["share"] == Approx(0.5 * 7 / 8).margin(0.04));
    CHECK_THAT(advice[0]["text"], contains("GLIBC_TUNABLES=glibc.malloc.hugetlb=1"));
    return;
  }
  SECTION("not for a small table") { tick_at_random(run, on_small_page, 4 * mebibyte, 3000); }
  SECTION("not on huge pages") {
    tick_at_random(run, {.addr = made_up_block, .page_shift = 21}, 64 * mebibyte, 3000);
  }
  SECTION("not on pages of unknown size") {
    tick_at_random(run, {.addr = made_up_block}, 64 * mebibyte, 3000);
  }
  SECTION("not where little is at stake") {
    tick_at_random(run, on_small_page, 64 * mebibyte, 400).tick({}, 10'000);
  }
  SECTION("not for a sweep") {
    for (u64 i = 0; i < 3000; ++i)
      run.tick({.addr = made_up_block + i * 9'000'008 % (64 * mebibyte), .page_shift = 12});
  }
  run.save();
  CHECK(advice_of_kind("huge-pages") == json::array());
}

TEST_CASE("the step to huge pages suits the host and the memory", "[pages]") {
  const ScratchFolder folder;
  MadeUpRun run = run_of_app();
  std::string step;
  SECTION("turned off on the host") {
    run.info.host.huge_page_mode = "never";
    step = "write madvise to /sys/kernel/mm/transparent_hugepage/enabled";
  }
  SECTION("CPython") {
    run.mapping(100, 0x20000, 0x1000, "/nowhere/python3.11");
    step = "PYTHONMALLOC=malloc";
  }
  SECTION("Node") {
    run.mapping(100, 0x20000, 0x1000, "/nowhere/node");
    step = "write always to";
  }
  SECTION("Go") {
    run.mapping(100, 0xc0'0000'0000, 0x400000, "//anon");
    step = "write always to";
  }
  SECTION("Java") {
    run.mapping(100, 0x20000, 0x1000, "/nowhere/libjvm.so");
    step = "-XX:+UseTransparentHugePages";
  }
  SECTION("shared memory") {
    run.mapping(100, made_up_block, 64 * mebibyte, "/dev/zero (deleted)", 9);
    step = "MAP_HUGETLB";
  }
  tick_at_random(run, on_small_page, 64 * mebibyte, 3000).save();
  CHECK_THAT(advice_of_kind("huge-pages").at(0)["text"], contains(step));
}

TEST_CASE("a program is advised huge pages until it has them", "[pages][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const json advice = page_advice_for({"random", "64", "0"}, "huge-pages");
  REQUIRE(advice.size() == 1);
  CHECK(advice[0]["share"] > 0.5);
  const json set = any_report({"--working-set"})["rows"].at(0);
  CHECK(set["resident"] >= 64 * mebibyte);
  CHECK(set["resident"] <= 80 * mebibyte);
  CHECK(page_advice_for({"random", "2", "0", "part"}, "huge-pages") == json::array());
  CHECK(page_advice_for({"sweep", "256", "0"}, "huge-pages") == json::array());

  PagesProgram program({"random", "64", "0", "huge"});
  SKIP_UNLESS(program.bytes_in_huge_pages() == 64 * mebibyte, "the host gave no huge pages");
  program.record({"--source", "timer"}, 600 * millisecond);
  CHECK(advice_of_kind("huge-pages") == json::array());
}

TEST_CASE("shuf is advised huge pages until the step is taken", "[pages][statistical]") {
  NEEDS_ROOT();
  SKIP_UNLESS(gives_huge_pages_on_request(), "transparent huge pages are not in the mode madvise");
  const ScratchFolder folder;
  // The array of shuf takes 15,625 faults on small pages.
  // It runs for under a second, in which the default rate gives too few samples to be sure.
  const auto has_huge_pages_under = [](const std::string& setting) {
    succeed(addrtop_cli + Arguments{"record", "--source", "timer", "-F", "5000", "--", "time", "-f",
                                    "%R", "-o", "faults", "env", setting, "shuf", "-i", "1-8000000",
                                    "-o", "/dev/null"});
    return std::stoul(read_file("faults")) < 2000;
  };
  const std::string step = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1";
  REQUIRE(!has_huge_pages_under("GLIBC_TUNABLES="));
  CHECK_THAT(advice_of_kind("huge-pages").at(0)["text"], contains(step));
  // glibc 2.36 ignores the setting in some starts, since it compares the kernel's mode with a
  // string that it has not terminated.
  for (int starts = 1; !has_huge_pages_under(step); ++starts) REQUIRE(starts < 20);
  CHECK(advice_of_kind("huge-pages") == json::array());
}

TEST_CASE("a program that faults its buffer in again and again is told so",
          "[pages][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string source = GENERATE("timer", "faults");
  INFO(source);
  const json advice = page_advice_for({"refill", "8", "0"}, "prefault", source);
  REQUIRE(advice.size() == 1);
  CHECK(advice[0]["share"] > 0.3);
  CHECK_THAT(advice[0]["text"], contains("fill_block") && contains("faults it in again"));
  for (const char* variant : {"keep", "populate"})
    CHECK(page_advice_for({"refill", "8", "0", variant}, "prefault", source) == json::array());
}

TEST_CASE("without samples of faults, their cost is estimated from their count", "[pages]") {
  const ScratchFolder folder;
  const u64 faults = GENERATE(20'000U, 200'000U);
  const addrtop::ProcessUsage usage{1024 * mebibyte, 1000 * millisecond, faults};
  run_of_app().tick({}, 1000).event(usage.as_event(100, 0)).save();
  const json advice = advice_of_kind("prefault");
  REQUIRE(advice.size() == (faults == 200'000 ? 1 : 0));
  if (advice.empty()) return;
  CHECK(advice[0]["share"] == Approx(0.2));
  CHECK_THAT(advice[0]["text"], contains("an estimated 20%") && contains("MAP_POPULATE"));
}
