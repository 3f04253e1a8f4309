// The memory that a row's accesses spread over, against the size that the test chose.
#include <random>

#include "support/made_up_run.h"
#include "support/pages.h"

using namespace test;

namespace {

json only_row_by_pid() {
  const json rows = report({"--by", "pid"})["rows"];
  REQUIRE(rows.size() == 1);
  return rows[0];
}

void check_live_footprint(u64 mib) {
  const ScratchFolder folder;
  INFO(mib << " MiB");
  PagesProgram program({"random", std::to_string(mib), "0", "part"});
  program.record({"--source", "timer", "-F", "10000"}, 2'300 * millisecond);
  const json row = any_report({"--by", "function"})["rows"].at(0);
  CHECK_THAT(row["function"], contains("read_at_random"));
  CHECK_NEAR_SIZE(row["footprint"], mib * mebibyte);
}

}  // namespace

TEST_CASE("the footprint of uniform access is found from 20,000 samples", "[pages]") {
  const ScratchFolder folder;
  const u64 bytes = GENERATE(1U, 3U, 8U, 20U, 64U, 200U, 512U, 1024U) * mebibyte;
  INFO(bytes);
  MadeUpRun run;
  run.mapping(100, made_up_block, 4096 * mebibyte, "//anon");
  tick_at_random(run, {.addr = made_up_block + 5 * mebibyte / 2}, bytes, 20'000).save();
  const json row = only_row_by_pid();
  CHECK_NEAR_SIZE(row["footprint"], bytes);
  CHECK(row["footprint_low"] <= bytes);
  CHECK(row["footprint_high"] >= bytes);
}

TEST_CASE("the gaps between used pages are not in a footprint", "[pages]") {
  const ScratchFolder folder;
  constexpr u64 pages = 16384;
  MadeUpRun run;
  std::mt19937_64 random(1);
  for (int i = 0; i < 20'000; ++i)
    run.tick({.addr = made_up_block + random() % pages * 16 * 4096 + random() % 4096});
  run.save();
  CHECK_NEAR_SIZE(only_row_by_pid()["footprint"], pages * 4096);
}

TEST_CASE("a footprint holds when there are more lines than are counted", "[pages]") {
  const ScratchFolder folder;
  MadeUpRun run;
  tick_at_random(run, {.addr = made_up_block}, 128 * mebibyte, 200'000).save();
  CHECK_NEAR_SIZE(only_row_by_pid()["footprint"], 128 * mebibyte);
}

TEST_CASE("a row names the cache that its lines fit, and few samples give no footprint",
          "[pages]") {
  const ScratchFolder folder;
  MadeUpRun run;
  run.info.host.caches = {{1, 32 << 10}, {2, mebibyte}, {3, 32 * mebibyte}};
  tick_at_random(run, {.pid = 1, .addr = made_up_block}, 400 * mebibyte, 5000);
  tick_at_random(run, {.pid = 2, .addr = made_up_block}, 8 * mebibyte, 4000);
  tick_at_random(run, {.pid = 3, .addr = made_up_block}, mebibyte / 2, 3000);
  tick_at_random(run, {.pid = 4, .addr = made_up_block}, 8192, 2000);
  tick_at_random(run, {.pid = 5, .addr = made_up_block}, mebibyte, 5).save();
  const json rows = report({"--by", "pid"})["rows"];
  CHECK(pick(rows, {"pid", "fits"}) ==
        rows_of({{1, "RAM"}, {2, "L3"}, {3, "L2"}, {4, "L1"}, {5, nullptr}}));
  CHECK(rows[4]["footprint"].is_null());
  CHECK_THAT(report_text({"--by", "pid"}), contains("FOOTPRINT  FITS") && contains("8 KiB  L1"));
}

TEST_CASE("a program's footprint leaves out what is only resident", "[pages][statistical]") {
  NEEDS_ROOT();
  check_live_footprint(GENERATE(1U, 64U));
}

TEST_CASE("a program's footprint is found up to a gibibyte", "[pages][statistical][slow]") {
  NEEDS_ROOT();
  check_live_footprint(1024);
}

TEST_CASE("timer samples get the size and the node of their pages", "[pages]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string variant = GENERATE("small", "huge");
  const std::string path = GENERATE("bpf", "mmap");
  INFO(variant << " " << path);
  PagesProgram program({"random", "16", "0", variant});
  SKIP_UNLESS(program.bytes_in_huge_pages() == (variant == "huge" ? 16 * mebibyte : 0),
              "the host did not give the pages that were asked for");
  program.record({"--source", "timer", "--path", path}, 100 * millisecond);
  const std::string in_block =
      "addr >= " + hex(program.block()) + " && addr < " + hex(program.block() + 16 * mebibyte);
  const json rows = report({"--by", "pagesize,node", "--filter", in_block})["rows"];
  CHECK(rows.at(0)["pagesize"] == (variant == "huge" ? 2 * mebibyte : 4096));
  CHECK(rows[0]["node"].is_number());
  CHECK(rows[0]["share"] > 0.9);
}

TEST_CASE("counts of timer samples are kept by page size and node", "[pages]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  PagesProgram program({"random", "16", "0"});
  program.record({"--source", "timer", "--by", "pagesize,node", "--filter", "pagesize == 4K"},
                 100 * millisecond);
  const json row = report()["rows"].at(0);
  CHECK(row["pagesize"] == 4096);
  CHECK(row["node"].is_number());
}
