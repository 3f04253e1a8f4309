// The advice `pad` and `shard`, on samples that the tests choose.
#include "support/made_up_run.h"
#include "support/report_rows.h"
#include "support/shop.h"

using namespace test;

namespace {

json advice_on_sharing(MadeUpRun& made_up) {
  made_up.save();
  const json all = report()["advice"];
  json advice = json::array();
  for (const json& one : all) {
    if (one["kind"] == "pad" || one["kind"] == "shard") advice.push_back(one);
  }
  return advice;
}

void name_range(MadeUpRun& made_up, u64 start, u64 length, const std::string& name) {
  made_up.event({.kind = ProcessEvent::Kind::named_range,
                 .pid = 100,
                 .start = start,
                 .length = length,
                 .name = name});
}

}  // namespace

TEST_CASE("false sharing gets padding in the program's language, on the member that must move",
          "[sharing][advice]") {
  const ScratchFolder folder;
  shop::Run made_up;
  const bool is_intel = GENERATE(false, true);
  made_up.info.host.cpu_model = is_intel ? "Intel(R) Xeon(R) Gold 6338" : "AMD EPYC 7R13";
  made_up.in_turns({made_up.on_tier(), made_up.on_tier(), made_up.on_price()}, 20).tick({}, 20);
  const json advice = advice_on_sharing(made_up);
  REQUIRE(pick(advice, {"kind", "subject", "share"}) == rows_of({{"pad", shop::price, 0.75}}));
  CHECK_THAT(advice[0]["text"].get<std::string>(),
             contains(shop::tier + " and " + shop::price) &&
                 contains(is_intel ? "alignas(128)" : "alignas(64)") &&
                 contains("--layout shop::Order"));
  CHECK_THAT(report_text(), contains("75% pad: "));
}

TEST_CASE("the lines of one subject add up, and little at stake gets no advice",
          "[sharing][advice]") {
  const ScratchFolder folder;
  const u64 lines = GENERATE(1U, 4U);
  const u64 distance = GENERATE(0U, 8U);
  MadeUpRun made_up;
  name_range(made_up, 0x10000, 0x1000, "slots");
  for (u64 line = 0; line < lines; ++line) {
    const u64 start = 0x10000 + 256 * line;
    made_up.in_turns({{.tid = 1, .addr = start}, {.tid = 2, .addr = start + distance}}, 15);
  }
  made_up.tick({}, static_cast<int>(1000 - 30 * lines));
  const json advice = advice_on_sharing(made_up);
  CHECK(any_report({"--sharing"})["rows"].size() == lines);
  if (lines == 1) {
    CHECK(advice.empty());
    return;
  }
  REQUIRE(pick(advice, {"kind", "subject"}) ==
          rows_of({{distance == 0 ? "shard" : "pad", "slots"}}));
  CHECK(advice[0]["share"].get<double>() == Approx(0.12));
}

TEST_CASE("a lock is to be split, and a counter to be copied", "[sharing][advice]") {
  const ScratchFolder folder;
  const auto cure_for = [](const std::string& name) {
    MadeUpRun made_up;
    name_range(made_up, 0x10000, 8, name);
    made_up.in_turns({{.tid = 1, .addr = 0x10000}, {.tid = 2, .addr = 0x10000}}, 20);
    return advice_on_sharing(made_up).at(0)["text"].get<std::string>();
  };
  CHECK_THAT(cure_for("table_lock"), contains("Split the lock"));
  CHECK_THAT(cure_for("blocks_read"), contains("Give each thread a copy"));
  CHECK_THAT(cure_for("session.refcount"), contains("by reference"));
}

TEST_CASE("threads that use a line strictly one at a time get no advice", "[sharing][advice]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  // As under a global lock, which takes a moment to change hands.
  for (u32 turn = 0; turn < 40; ++turn)
    made_up.tick({.tid = turn % 2, .addr = 0x10000}, 5).pause(millisecond / 2);
  CHECK(advice_on_sharing(made_up).empty());
}
