// The verdicts of `report --sharing`, on samples that the tests choose.
#include <linux/perf_event.h>

#include "support/made_up_run.h"
#include "support/perf_data.h"
#include "support/report_rows.h"

using namespace test;

namespace {

constexpr u64 the_line = 0x7000'0040;

Tick writer_at(u32 tid, u64 offset, u32 width = 8) {
  return {.tid = tid, .addr = the_line + offset, .width = width};
}

Tick reader_at(u32 tid, u64 offset) {
  return {.tid = tid, .addr = the_line + offset, .op = AT_OP_LOAD};
}

json shared_lines(MadeUpRun& made_up) {
  made_up.save();
  return any_report({"--sharing"})["rows"];
}

// Of the only shared line.
std::string verdict_on(MadeUpRun& made_up) {
  const json rows = shared_lines(made_up);
  REQUIRE(rows.size() <= 1);
  return rows.empty() ? "none" : rows[0]["verdict"].get<std::string>();
}

Tick on_cpu(Tick tick, u32 cpu) {
  tick.cpu = static_cast<u16>(cpu);
  return tick;
}

std::string sharing_status() { return any_report({"--sharing"})["sharing_status"]; }

// Nine processes of a server, which map one segment at different addresses and keep two CPUs busy.
// Their samples on its first line are half a second apart.
MadeUpRun sparse_updates(const std::vector<u32>& pids, u32 op = AT_OP_LOAD | AT_OP_STORE,
                         bool move_together = false) {
  MadeUpRun made_up;
  const auto start_of = [](u32 pid) { return u64{pid} << 20; };
  for (u32 pid = 1; pid <= 9; ++pid) made_up.mapping(pid, start_of(pid), 0x1000, "/dev/zero", 7);
  u32 round = 0;
  for (const u32 user : pids) {
    ++round;
    const auto cpu_of = [&](u32 pid) {
      return static_cast<u16>((move_together ? round : pid) % 2);
    };
    for (u32 pid = 1; pid <= 18; ++pid)
      made_up.tick({.pid = 1 + pid % 9, .tid = 1 + pid % 9, .cpu = cpu_of(1 + pid % 9)});
    made_up.tick({.pid = user, .tid = user, .addr = start_of(user), .op = op, .cpu = cpu_of(user)});
    made_up.pause(500 * millisecond);
  }
  return made_up;
}

std::string verdict_on_turns(const std::vector<Tick>& ticks) {
  return verdict_on(MadeUpRun().in_turns(ticks, 30));
}

}  // namespace

TEST_CASE("a shared line has its offsets, threads and counts in every format", "[sharing]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  made_up.mapping(100, 0x7000'0000, 0x1000, "[heap]").tick(writer_at(100, 32), 10);
  made_up.in_turns({writer_at(101, 0), reader_at(102, 8), writer_at(101, 0)}, 30);
  const json rows = shared_lines(made_up);
  CHECK(pick(rows, {"line", "pids", "object", "verdict", "samples", "share"}) ==
        rows_of({{hex(the_line), {100}, "[heap]", "false", 90, 0.9}}));
  CHECK(pick(rows[0]["offsets"], {"offset", "tids", "reads", "writes", "hitm"}) ==
        rows_of({{0, {101}, 60, 60, nullptr}, {8, {102}, 30, 0, nullptr}}));
  CHECK(pick(json(parse_table(report_text({"--sharing", "--format", "csv"}), ',')),
             {"verdict", "offset", "tids", "writes", "ip"}) ==
        rows_of({{"false", "0", "101", "60", "0x401000"}, {"false", "8", "102", "0", "0x401000"}}));
  CHECK_THAT(report_text({"--sharing"}), contains("false sharing of line " + hex(the_line)));
  CHECK(
      report_text().starts_with("90% [heap] (byte 0 of its line), falsely shared with [heap] "
                                "(byte 8 of its line), written at"));
}

TEST_CASE("the verdict follows the bytes that threads have in common", "[sharing]") {
  const ScratchFolder folder;
  CHECK(verdict_on_turns({writer_at(1, 0), writer_at(2, 8)}) == "false");
  CHECK(verdict_on_turns({writer_at(1, 0), writer_at(2, 0)}) == "true");
  CHECK(verdict_on_turns({writer_at(1, 0), reader_at(2, 0)}) == "true");
  CHECK(verdict_on_turns({writer_at(1, 0, 8), writer_at(2, 4, 4)}) == "true");
  CHECK(verdict_on_turns({writer_at(1, 0, 4), writer_at(2, 4, 4)}) == "false");
  CHECK(verdict_on_turns({writer_at(1, 0), reader_at(2, 8), reader_at(3, 8)}) == "false");
  CHECK(verdict_on_turns({reader_at(1, 0), reader_at(2, 8)}) == "none");
  CHECK(verdict_on_turns({writer_at(1, 0), writer_at(1, 8)}) == "none");
  CHECK(verdict_on_turns({writer_at(1, 56), writer_at(2, 64)}) == "none");
  // Both use both counters, though never the same one in a row.
  CHECK(verdict_on_turns({writer_at(1, 0), writer_at(2, 8), reader_at(3, 16), writer_at(2, 0),
                          writer_at(1, 8), writer_at(2, 0), writer_at(1, 8), writer_at(2, 8)}) ==
        "true");
}

TEST_CASE("a line with both kinds of sharing gets the verdict of most meetings", "[sharing]") {
  const ScratchFolder folder;
  const bool mostly_true = GENERATE(false, true);
  MadeUpRun made_up;
  made_up.in_turns({writer_at(1, 0), writer_at(2, 0)}, mostly_true ? 50 : 10)
      .in_turns({writer_at(1, 8), writer_at(2, 16)}, mostly_true ? 10 : 50);
  const json rows = shared_lines(made_up);
  CHECK(rows.at(0)["verdict"] == (mostly_true ? "true" : "false"));
  CHECK(pick(rows[0]["offsets"], {"verdict"}) == rows_of({{"true"}, {"false"}, {"false"}}));
}

TEST_CASE("a thread that seldom reads the others' counters leaves them false", "[sharing]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  for (u64 i = 0; i < 20; ++i)
    made_up.in_turns({writer_at(1, 0), writer_at(2, 8)}, 20).tick(reader_at(3, i % 2 * 8));
  CHECK(verdict_on(made_up) == "false");
}

TEST_CASE("plain stores, which a timer seldom samples, still make a finding", "[sharing]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  for (int i = 0; i < 3; ++i)
    made_up.in_turns({reader_at(1, 0), reader_at(2, 8)}, 200).tick(writer_at(1, 0));
  CHECK(verdict_on(made_up) == "false");
  CHECK(report()["findings"].size() == 1);
}

TEST_CASE("strays and lines that are handed on get no verdict", "[sharing]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  SECTION("one stray sample") {
    made_up.tick(writer_at(1, 0), 500).tick(writer_at(2, 8)).tick(writer_at(1, 0), 500);
  }
  SECTION("one stray write among readers") {
    const std::vector<Tick> readers{reader_at(1, 0), reader_at(2, 8), reader_at(3, 16)};
    made_up.in_turns(readers, 50).tick(writer_at(1, 0)).in_turns(readers, 50);
  }
  SECTION("set up by main, and then only read") {
    made_up.tick(writer_at(1, 0), 50).in_turns({reader_at(1, 0), reader_at(2, 8)}, 50);
  }
  SECTION("a stack that main prepares for one short thread after another") {
    for (u32 tid = 2; tid < 50; ++tid) made_up.tick(writer_at(1, 0), 3).tick(writer_at(tid, 8), 5);
  }
  SECTION("a block that two threads have in long phases") {
    for (u32 phase = 0; phase < 12; ++phase) made_up.tick(writer_at(phase % 2, phase % 2 * 8), 150);
  }
  SECTION("the kernel's data for one CPU") {
    made_up.in_turns({{.tid = 1, .addr = ~u64{63}, .cpu = 0},
                      {.tid = 1, .cpu = 1},
                      {.tid = 2, .cpu = 0},
                      {.tid = 2, .addr = ~u64{7}, .cpu = 0},
                      {.tid = 2, .cpu = 1},
                      {.tid = 1, .cpu = 0},
                      {.tid = 2, .cpu = 1}},
                     50);
  }
  CHECK(verdict_on(made_up) == "none");
}

TEST_CASE("processes share a line only through the same place in the same file", "[sharing]") {
  const ScratchFolder folder;
  const auto verdict = [](u64 first_inode, u64 inode, u64 offset, u64 start) {
    MadeUpRun made_up;
    made_up.mapping(1, 0x10000, 0x2000, "/dev/shm/a", first_inode)
        .mapping(2, start, 0x1000, "/run/a", inode, offset)
        .in_turns({{.pid = 1, .tid = 1, .addr = 0x11000}, {.pid = 2, .tid = 2, .addr = start}}, 9);
    return verdict_on(made_up);
  };
  CHECK(verdict(7, 7, 0x1000, 0x50000) == "true");
  CHECK(pick(any_report({"--sharing"})["rows"][0]["threads"], {"pid", "line"}) ==
        rows_of({{1, "0x11000"}, {2, "0x50000"}}));
  CHECK(verdict(7, 7, 0, 0x11000) == "none");
  CHECK(verdict(7, 8, 0x1000, 0x11000) == "none");
  CHECK(verdict(0, 0, 0x1000, 0x11000) == "none");
}

TEST_CASE("threads on one CPU share nothing, even if they move together", "[sharing]") {
  const ScratchFolder folder;
  const u32 cpus = GENERATE(1U, 2U);
  MadeUpRun made_up;
  for (u32 stay = 0; stay < 40; ++stay) {
    made_up.in_turns({on_cpu(writer_at(1, 0), stay % cpus), on_cpu(writer_at(2, 8), stay % cpus)},
                     3);
  }
  CHECK(verdict_on(made_up) == "none");
  CHECK(sharing_status() == "one-cpu");
  CHECK_THAT(report_text(), !contains("shared"));
}

TEST_CASE("samples without a CPU get no verdict, and are told so", "[sharing]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  made_up.in_turns({on_cpu(writer_at(1, 0), 0), on_cpu(writer_at(2, 8), 0)}, 100);
  for (const auto* sample : made_up.samples.batch())
    const_cast<at_sample*>(sample)->flags ^= AT_HAS_CPU;
  CHECK(verdict_on(made_up) == "none");
  CHECK(sharing_status() == "unknown-cpus");
  CHECK_THAT(report_text(), contains("--sample-cpu"));
}

TEST_CASE("a lock that many processes update is found from sparse samples", "[sharing]") {
  const ScratchFolder folder;
  const std::vector<u32> in_any_order{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5,
                                      8, 9, 7, 9, 3, 2, 3, 8, 4, 6};
  MadeUpRun made_up = sparse_updates(in_any_order);
  CHECK(pick(shared_lines(made_up), {"pids", "verdict", "samples"}) ==
        rows_of({{{1, 2, 3, 4, 5, 6, 7, 8, 9}, "true", 21}}));
  CHECK(report_text().starts_with("5% [shared], truly shared by 9 threads in 9 processes"));

  SECTION("but not if they move from CPU to CPU together") {
    made_up = sparse_updates(in_any_order, AT_OP_LOAD | AT_OP_STORE, true);
  }
  SECTION("nor a buffer that each fills in its turn") {
    made_up = sparse_updates(in_any_order, AT_OP_STORE);
  }
  SECTION("nor a line that each keeps for a while") {
    made_up =
        sparse_updates({1, 1, 1, 1, 2, 2, 2, 2, 1, 1, 1, 1, 2, 2, 2, 2, 1, 1, 1, 1, 2, 2, 2, 2});
  }
  CHECK(verdict_on(made_up) == "none");
}

TEST_CASE("a lock is found though none of its many users is sampled twice", "[sharing]") {
  const ScratchFolder folder;
  MadeUpRun made_up = sparse_updates({3, 6, 1, 4, 9, 2});
  CHECK(verdict_on(made_up) == "true");

  // Threads that live one after another use the same stack.
  made_up = MadeUpRun();
  for (u32 tid = 1; tid <= 20; ++tid) made_up.tick(writer_at(tid, 0)).tick({.tid = 50}, 10);
  CHECK(verdict_on(made_up) == "none");
}

TEST_CASE("too few samples are not taken for the absence of sharing", "[sharing]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  SECTION("on a line") { made_up = sparse_updates({1, 2, 3, 1}); }
  SECTION("in all") { made_up.tick(writer_at(1, 0), 5); }
  CHECK(verdict_on(made_up) == "none");
  CHECK(sharing_status() == "too-few-samples");
  CHECK_THAT(report_text({"--sharing"}), contains("Too few samples") && !contains("No sharing"));

  MadeUpRun().in_turns({writer_at(1, 0), writer_at(2, 256)}, 100).save();
  CHECK(sharing_status() == "none");
  CHECK_THAT(report_text({"--sharing"}), contains("No sharing found"));
}

TEST_CASE("on Intel, writers on the halves of an aligned 128 bytes share it", "[sharing]") {
  const ScratchFolder folder;
  const auto rows_on = [](const std::string& model, const std::vector<Tick>& ticks) {
    MadeUpRun made_up;
    made_up.info.host.cpu_model = model;
    return pick(shared_lines(made_up.in_turns(ticks, 30)), {"line", "bytes", "verdict", "samples"});
  };
  const std::string intel = "Intel(R) Xeon(R) Processor";
  const std::string pair = hex(the_line + 64);
  CHECK(rows_on(intel, {writer_at(1, 64), writer_at(2, 128)}) ==
        rows_of({{pair, 128, "false", 60}}));
  const json result = report();
  CHECK_THAT(result["findings"].at(0).get<std::string>(), contains("pair of lines that Intel"));
  CHECK_THAT(result["advice"].dump(), contains("\"pad\"") && contains("128 bytes"));

  CHECK(rows_on("AMD EPYC 7R13", {writer_at(1, 64), writer_at(2, 128)}).empty());
  CHECK(rows_on(intel, {writer_at(1, 0), writer_at(2, 64)}).empty());
  CHECK(rows_on(intel, {writer_at(1, 64), reader_at(2, 128)}).empty());
  CHECK(rows_on(intel, {writer_at(1, 64), on_cpu(writer_at(2, 128), 1)}).empty());
  // No sample counts in two rows.
  CHECK(rows_on(intel, {writer_at(1, 64), writer_at(2, 64), writer_at(3, 128)}) ==
        rows_of({{pair, 64, "true", 60}, {pair, 128, "false", 30}}));
}

TEST_CASE("threads of different files share nothing", "[sharing]") {
  const ScratchFolder folder;
  MadeUpRun().tick(writer_at(1, 0), 2).save("a");
  MadeUpRun().tick(writer_at(2, 8), 2).save("b");
  CHECK(any_report({"--sharing", "-i", "a", "b", "a", "b", "a", "b", "a"})["rows"].empty());
}

TEST_CASE("HITM stands for the write that a load-only event never sees", "[sharing]") {
  const ScratchFolder folder;
  const auto rows_with = [](u64 snoop, u64 second_offset) {
    PerfData data;
    for (u32 i = 0; i < 10; ++i) {
      data.sample({.time = 1000 * millisecond * i,
                   .tid = 101 + i % 2,
                   .addr = the_line + i % 2 * second_offset,
                   .data_src = PERF_MEM_S(OP, LOAD) | snoop});
    }
    write_file("addrtop.data", data.file());
    return any_report({"--sharing"})["rows"];
  };
  const json rows = rows_with(PERF_MEM_S(SNOOP, HITM), 8);
  CHECK(rows.at(0)["verdict"] == "false");
  CHECK(pick(rows[0]["offsets"], {"reads", "writes", "hitm"}) == rows_of({{5, 0, 5}, {5, 0, 5}}));
  CHECK(rows_with(PERF_MEM_S(SNOOP, HITM), 0).at(0)["verdict"] == "true");
  CHECK(rows_with(PERF_MEM_S(SNOOP, HIT), 8).empty());
  CHECK_THAT(succeed(test::addrtop_cli + Arguments{"report", "--sharing"}).err,
             contains("no sample shows a write"));
}

TEST_CASE("samples that cannot tell sharing are refused", "[sharing]") {
  const ScratchFolder folder;
  write_file("addrtop.data", PerfData().sample({.time = 1, .addr = the_line}).file());
  check_refusal({"--sharing"}, "read or written");
  CHECK_FALSE(report().contains("sharing"));
  check_refusal({"--sharing", "--by", "line"}, "its own key");
  MadeUpRun made_up;
  made_up.info.source = "faults";
  made_up.save();
  check_refusal({"--sharing"}, "page faults");
  made_up.info.aggregated = ::addrtop::Grouping{{::addrtop::Field::line}};
  made_up.save();
  check_refusal({"--sharing"}, "counts by line");
}

TEST_CASE("a real single-threaded capture has no sharing", "[sharing]") {
  NEEDS_CAPTURES();
  const json result = any_report({"--sharing", "-i", capture("pebs-mem-broadwell.perf.data")});
  CHECK(result["totals"]["kept"] == 2437);
  CHECK(result["rows"].empty());
}
