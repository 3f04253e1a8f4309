// Reports on NUMA nodes, from made-up samples. CPU 0 is on node 0, and CPU 1 on node 1.
#include "support/browser.h"
#include "support/pages.h"

using namespace test;

namespace {

constexpr u64 other_block = made_up_block + 1024 * mebibyte;

MadeUpRun run_on_two_nodes() {
  using Kind = ProcessEvent::Kind;
  MadeUpRun run;
  run.info.host.node_cpus = {{0, "0"}, {1, "1"}};
  run.info.host.caches = {{3, 16 * mebibyte}};
  run.event({.kind = Kind::exec, .pid = 100, .tid = 100, .name = "app"})
      .event({.kind = Kind::rename, .pid = 100, .tid = 101, .name = "reader"})
      .mapping(100, made_up_block, 256 * mebibyte, "//anon")
      .mapping(100, other_block, 256 * mebibyte, "[heap]");
  return run;
}

// Gives each sample so far what `change` sets.
void change_samples(MadeUpRun& run, const std::function<void(at_sample&)>& change) {
  for (const at_sample* sample : run.samples.batch()) change(*const_cast<at_sample*>(sample));
}

const Tick remote_read{.tid = 101, .addr = made_up_block, .cpu = 1, .node = 0};

}  // namespace

TEST_CASE("accesses are split by node, object and thread", "[numa]") {
  const ScratchFolder folder;
  MadeUpRun run = run_on_two_nodes();
  run.tick(remote_read, 60)
      .tick({.addr = made_up_block, .node = 0}, 20)
      .tick({.tid = 101, .addr = other_block, .cpu = 1, .node = 1}, 20)
      .tick({.addr = other_block}, 7);
  run.info.latency_unit = addrtop::LatencyUnit::cycles;
  change_samples(run, [](at_sample& sample) {
    sample.flags |= AT_HAS_LATENCY;
    sample.latency = sample.cpu == 1 && sample.addr == made_up_block ? 500 : 200;
  });
  run.save();

  const json numa = any_report({"--numa"})["numa"];
  CHECK(numa["remote_share"] == 0.6);
  CHECK(numa["samples_without_node"] == 7);
  CHECK(pick(numa["nodes"], {"cpu_node", "memory_node", "samples"}) ==
        rows_of({{0, 0, 20}, {1, 0, 60}, {1, 1, 20}}));
  CHECK(pick(numa["objects"],
             {"name", "remote_share", "local_latency_mean", "remote_latency_mean"}) ==
        rows_of({{"[anon]", 0.75, 200, 500}, {"[heap]", 0, 200, nullptr}}));
  CHECK(pick(numa["threads"], {"tid", "name", "samples", "remote_samples"}) ==
        rows_of({{101, "reader", 80, 60}, {100, "app", 20, 0}}));
  CHECK_THAT(report_text({"--numa"}), contains("60.0% of the samples") && contains("MEMORY 1") &&
                                          contains("101 reader") && contains("REMOTE MEAN"));
  const auto cells = parse_table(report_text({"--numa", "--format", "csv"}), ',');
  REQUIRE(cells.size() == 4);
  CHECK(cells[2].at("by") == "thread");
  CHECK(cells[2].at("remote_samples") == "60");
  CHECK(pick(report({"--by", "node"})["rows"], {"node", "samples"}) ==
        rows_of({{0, 80}, {1, 20}, {nullptr, 7}}));
}

TEST_CASE("a recording of faults tells who touched the memory first", "[numa]") {
  const ScratchFolder folder;
  run_on_two_nodes().tick(remote_read, 50).save();
  CHECK(any_report({"--numa"})["numa"]["objects"].at(0)["first_touch_thread"].is_null());
  MadeUpRun faults = run_on_two_nodes();
  faults.info.source = "faults";
  faults.tick({.addr = made_up_block, .node = 0}, 30)
      .tick({.tid = 101, .addr = other_block, .cpu = 1, .node = 1}, 90)
      .save("faults.data");
  const json objects =
      any_report({"--numa", "-i", "addrtop.data", "-i", "faults.data"})["numa"]["objects"];
  CHECK(pick(objects, {"samples", "first_touch_thread", "first_touch_node",
                       "first_touch_inferred"}) == rows_of({{50, "app", 0, false}}));
}

TEST_CASE("memory is advised to move only where remote accesses miss the caches", "[numa]") {
  const ScratchFolder folder;
  MadeUpRun run = run_on_two_nodes();
  SECTION("which these do") {
    tick_at_random(run, remote_read, 256 * mebibyte, 3000).save();
    const json advice = advice_of_kind("numa");
    REQUIRE(advice.size() == 1);
    CHECK(advice[0]["subject"] == "[anon]");
    CHECK(advice[0]["share"] == Approx(15.0 / 16).margin(0.04));
    CHECK_THAT(advice[0]["text"], contains("--cpunodebind=1 --membind=1"));
    return;
  }
  SECTION("not for local memory") {
    tick_at_random(run, {.addr = made_up_block, .cpu = 1, .node = 1}, 256 * mebibyte, 3000);
  }
  SECTION("not for what fits a cache") { tick_at_random(run, remote_read, mebibyte, 3000); }
  SECTION("not for hits") {
    tick_at_random(run, remote_read, 256 * mebibyte, 3000);
    change_samples(run, [](at_sample& sample) { sample.level = AT_LEVEL_L2; });
  }
  run.save();
  CHECK(advice_of_kind("numa") == json::array());
}

TEST_CASE("--numa says when there is one node, and refuses samples without any", "[numa]") {
  const ScratchFolder folder;
  MadeUpRun run;
  run.tick({.addr = made_up_block}, 5).save();
  check_refusal({"--numa"}, "needs the nodes");
  run.info.host.node_cpus = {{0, "0-1"}};
  run.save();
  CHECK_THAT(report_text({"--numa"}), contains("one NUMA node"));
}

TEST_CASE("the page has the remote share", "[numa][html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  run_on_two_nodes().tick(remote_read, 75).tick({.addr = made_up_block, .node = 0}, 25).save();
  CHECK_THAT(ask_browser(report_text({"--format", "html"}), R"(return texts("#numa")[0];)"),
             contains("75.0% of the samples") && contains("reader"));
}
