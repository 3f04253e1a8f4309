// How --diff judges runs whose every sample the test chose.
#include <sys/mman.h>

#include <filesystem>

#include "support/made_up_run.h"
#include "support/perf_data.h"
#include "support/report_rows.h"

using namespace test;

namespace {

using TicksByObject = std::map<std::string, int>;

MadeUpRun run_spending(const TicksByObject& objects) {
  MadeUpRun made_up;
  u64 start = 0x10000;
  for (const auto& [object, ticks] : objects) {
    made_up.mapping(100, start, 0x1000, object).tick({.addr = start}, ticks);
    start += 0x10000;
  }
  return made_up;
}

// A folder with a run for each of `ticks`, which go to "table". "index" always takes 1,000.
void save_side(const std::string& folder, const std::vector<int>& ticks) {
  std::filesystem::create_directory(folder);
  for (std::size_t run = 0; run < ticks.size(); ++run)
    run_spending({{"table", ticks[run]}, {"index", 1000}}).save(folder + "/" + std::to_string(run));
}

Finished diff_with(const Arguments& flags) {
  return run(addrtop_cli + Arguments{"report", "--diff"} + flags);
}

}  // namespace

TEST_CASE("a change is judged against the variation between runs", "[diff]") {
  const ScratchFolder folder;
  // Both pairs have the means 10,000 and 12,000.
  save_side("steady-old", {9900, 10000, 10100, 10000});
  save_side("steady-new", {11900, 12000, 12100, 12000});
  save_side("noisy-old", {8000, 12000, 9000, 11000});
  save_side("noisy-new", {14000, 10000, 11000, 13000});
  const std::vector<std::string> members{"object", "delta", "significant"};

  const json steady = any_report({"--diff", "steady-old", "steady-new"});
  CHECK(pick(steady["rows"], members) == rows_of({{"table", 2e9, true}, {"index", 0, false}}));
  CHECK(steady["rows"][0]["old_runs"] == json{9.9e9, 10e9, 10.1e9, 10e9});
  CHECK(steady["rows"][0]["old_variation"].get<double>() == Approx(0.008165).epsilon(0.01));
  CHECK(steady["total"]["significant"] == true);
  CHECK(steady["new"]["runs"][3]["input"] == "steady-new/3");

  const json noisy = any_report({"--diff", "noisy-old", "noisy-new"});
  CHECK(pick(noisy["rows"], members).at(0) == json{"table", 2e9, false});
  CHECK_THAT(report_text({"--diff", "noisy-old", "noisy-new"}),
             contains("~ +2.00 s") && contains("OLD SD") && contains("4 runs"));

  // Sampling alone would call these two runs of one side different.
  const Arguments singles{"--diff", "noisy-old/0", "noisy-old/3"};
  CHECK(any_report(singles)["rows"][0]["significant"] == false);
  CHECK(any_report(singles + Arguments{"--noise", "5%"})["rows"][0]["significant"] == true);
}

TEST_CASE("the runs of a side are a folder, or files around --against", "[diff]") {
  const ScratchFolder folder;
  save_side("old", {100, 110});
  save_side("new", {300, 310, 320});
  // Neither a replaced recording nor a stranger is a run.
  run_spending({{"table", 9}}).save("old/0.old");
  write_file("old/notes.txt", "built with -O2");
  CHECK(any_report({"--diff", "old", "new"})["rows"] ==
        any_report({"--diff", "old/0", "old/1", "--against", "new/0", "new/1", "new/2"})["rows"]);

  std::filesystem::create_directory("empty");
  check_refusal({"--diff", "old", "empty"}, "holds no recording");
  check_refusal({"--diff", "old/0", "old/1", "new/0"}, "--against");
  check_refusal({"--diff", "old/0", "./old/0", "--against", "new"}, "twice on one side");
  check_refusal({"--fail-above", "5%"}, "add --diff");
  check_refusal({"--diff", "old", "new", "--fail-above", "much"}, "percentage");
  check_refusal({"--diff", "old", "new", "-o", "new/1"}, "is an input too");
  MadeUpRun other = run_spending({{"table", 100}});
  other.info.source = "pebs";
  other.save("old/2");
  check_refusal({"--diff", "old", "new"}, "not runs of one kind");
}

TEST_CASE("--fail-above fails for significant growth above its share", "[diff]") {
  const ScratchFolder folder;
  save_side("old", {8950, 9000, 9050, 9000});
  save_side("new", {10950, 11000, 11050, 11000});
  save_side("noisy", {7000, 15000, 9000, 13000});

  const Finished grown = diff_with({"old", "new", "--fail-above", "19%", "--format", "json"});
  CHECK(grown.status == 3);
  CHECK_THAT(grown.err, contains("regression above 19%: object table") && !contains("index"));
  CHECK(json::parse(grown.out)["rows"][0]["object"] == "table");
  CHECK(diff_with({"old", "new", "--fail-above", "21%"}).status == 0);
  CHECK(diff_with({"new", "old", "--fail-above", "0"}).status == 0);
  CHECK(diff_with({"old", "new"}).status == 0);

  const Finished unsure = diff_with({"old", "noisy", "--fail-above", "5%"});
  CHECK(unsure.status == 0);
  CHECK_THAT(unsure.err, contains("may be noise"));
}

TEST_CASE("--fail-above sees a row grow beside a larger fall, but not a new name", "[diff]") {
  const ScratchFolder folder;
  run_spending({{"table", 5000}, {"index", 1000}}).save("old");
  run_spending({{"table", 1000}, {"index", 3000}}).save("shifted");
  run_spending({{"table", 5000}, {"renamed", 1000}}).save("renamed");
  const Finished shifted = diff_with({"old", "shifted", "--fail-above", "10%", "--top", "1"});
  CHECK(shifted.status == 3);
  CHECK_THAT(shifted.err, contains("object index"));
  CHECK(diff_with({"old", "renamed", "--fail-above", "10%"}).status == 0);
}

TEST_CASE("--fail-above passes nothing that it cannot judge", "[diff]") {
  const ScratchFolder folder;
  MadeUpRun made_up = run_spending({{"table", 1000}});
  made_up.save("old");
  const std::string whole = read_file("old");
  write_file("cut", whole.substr(0, whole.size() - 1));
  MadeUpRun().save("empty");
  made_up.info.source = "pebs";
  made_up.save("other");
  for (const auto& [file, cause] : {std::pair{"cut", "cut is cut short"},
                                    {"other", "their sources differ"},
                                    {"empty", "empty has no samples"}}) {
    const Finished refused = diff_with({"old", file, "--fail-above", "5%"});
    CHECK(refused.status == 1);
    CHECK_THAT(refused.err, contains("cannot judge") && contains(cause));
  }
}

TEST_CASE("one slow sample is no significant change of latency", "[diff]") {
  const ScratchFolder folder;
  const auto save = [](const std::string& path, std::uint64_t usual, std::uint64_t last) {
    PerfData data;
    data.mapping(1, 100, 0x10000, 0x1000, "/data/table");
    for (std::uint64_t time = 2; time < 1002; ++time)
      data.sample({.time = time, .addr = 0x10000, .weight = time == 1001 ? last : usual});
    write_file(path, data.file());
  };
  save("old", 10, 10);
  save("outlier", 10, 50'000);
  save("slower", 60, 60);
  const auto is_significant = [](const std::string& path) {
    return any_report({"--diff", "old", path, "--sort", "latency"})["rows"][0]["significant"];
  };
  CHECK(is_significant("outlier") == false);
  CHECK(is_significant("slower") == true);
}

TEST_CASE("a warning that several runs share is given once", "[diff]") {
  const ScratchFolder folder;
  MadeUpRun without_binary;
  without_binary.event({.pid = 100,
                        .start = 0x401000,
                        .length = 0x1000,
                        .inode = 7,
                        .protection = PROT_EXEC,
                        .name = "/nowhere/app",
                        .build_id = std::string(20, 'x')});
  without_binary.tick({.addr = 0x10000}, 1000).save("one");
  without_binary.save("two");
  run_spending({{"table", 1000}}).save("new");
  CHECK_THAT(diff_with({"one", "two", "--against", "new"}).err,
             contains("one, two: ") && !contains("new: "));
}
