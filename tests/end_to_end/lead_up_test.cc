// The branches before each sample of a file. The guests' tests have the live path.
#include "support/traced_runs.h"

using namespace test;

TEST_CASE("a sample's piece of trace gives the branches up to its instruction", "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  const MarkedRun marked;
  const bool compresses_returns = GENERATE(false, true);
  // The interrupt comes at the store, or some branches on. The piece begins inside a packet.
  TraceFile file({.compresses_returns = compresses_returns, .has_samples = true},
                 marked.stepped.code);
  for (const std::size_t skid : {0U, 1U, 40U})
    file.sample(marked.store, "\x17\x42" + marked.trace(skid, compresses_returns).bytes);
  write_file("perf.data", file.file());

  const std::size_t count = GENERATE(1U, 128U);
  const std::vector<Row> rows =
      trace("branches", {"-i", "perf.data", "--lead-up", std::to_string(count)});
  REQUIRE(rows.size() == 3);
  for (const Row& row : rows) CHECK(edges_in(row.at("branches")) == marked.lead_up(count));

  const Finished listed = succeed(addrtop_cli + Arguments{"trace", "-i", "perf.data"});
  const std::vector<std::string> lines = split(listed.out, '\n');
  CHECK_THAT(lines.at(2),
             contains("    after main (branchy.cc:") && contains(" -> store_into (branchy.cc:"));
  CHECK_THAT(lines.at(3),
             contains("    after collatz (branchy.cc:") && contains(" -> main (branchy.cc:"));
  CHECK_THAT(listed.err, !contains("warning"));
}

TEST_CASE("a lead-up has nothing from before the thread left the kernel, and a lack is told",
          "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  const MarkedRun marked;
  const auto until_store = std::span(marked.stepped.instructions).first(marked.before_store);
  const EncodedTrace interrupted =
      encode_pt(until_store, {.interrupt_every = marked.before_store - 30});
  const auto after_interrupt = std::find_if(interrupted.edges.rbegin(), interrupted.edges.rend(),
                                            [](const Edge& edge) { return edge.first == 0; });
  // Another thread has passed the store earlier, and this one is sampled before it gets there.
  const std::string of_another = marked.trace(1).bytes + encode_pt(until_store.first(500)).bytes;
  write_file("perf.data", TraceFile({.has_samples = true}, marked.stepped.code)
                              .sample(marked.store, interrupted.bytes)
                              .sample(marked.store, of_another)
                              .sample(marked.store, std::string(64, '\2'))
                              .file());
  const std::vector<Row> rows = trace("ip,branches", {"-i", "perf.data"});
  REQUIRE(rows.size() == 3);
  CHECK(edges_in(rows[0].at("branches")) ==
        std::vector(interrupted.edges.rbegin() + 1, after_interrupt));
  CHECK((rows[1].at("branches") + rows[2].at("branches")).empty());
  CHECK_THAT(report({"-i", "perf.data"})["warnings"].dump(),
             contains("2 of 3 samples have no lead-up"));
}

TEST_CASE("--lead-up keeps of a real stack of branches the part that led to the sample",
          "[trace]") {
  NEEDS_CAPTURES();
  const std::string file = capture("lbr-skylake.perf.data");
  const std::vector<Row> whole = trace("ip,branches", {"-i", file});
  const std::vector<Row> led = trace("ip,branches", {"-i", file, "--lead-up", "4"});
  REQUIRE(led.size() == whole.size());
  std::size_t with_lead_up = 0;
  for (std::size_t index = 0; index < led.size(); ++index) {
    const std::vector<Edge> edges = edges_in(led[index].at("branches"));
    if (edges.empty()) continue;
    ++with_lead_up;
    CHECK(edges.size() <= 4);
    CHECK(number(led[index].at("ip")) - edges[0].second < 4096);
    CHECK_THAT(whole[index].at("branches"), contains(led[index].at("branches")));
  }
  CHECK(with_lead_up > led.size() / 2);
}

TEST_CASE("--lead-up is refused where there are no branches, with the cause", "[trace]") {
  const ScratchFolder folder;
  const auto refusal = [](const Arguments& arguments) {
    const Finished finished = run(addrtop_cli + arguments);
    CHECK(finished.status != 0);
    return finished.err;
  };
  CHECK_THAT(refusal({"trace", "--lead-up", "129", "--", "true"}), contains("1 to 128"));
  CHECK_THAT(refusal({"record", "--lead-up", "8", "-b", "--", "true"}),
             contains("does not go with -b"));
  CHECK_THAT(refusal({"record", "--lead-up", "8", "--budget", "1%", "--", "true"}),
             contains("--budget"));
  CHECK_THAT(refusal({"record", "--lead-up", "8", "--by", "page", "--", "true"}),
             contains("--by stores counts"));
  NEEDS_CAPTURES();
  const std::string without_branches = capture("intel-pt-aux-sample-goldmont.perf.data");
  CHECK_THAT(report({"-i", without_branches})["warnings"].dump(),
             contains("recorded with branch=0"));
  CHECK_THAT(refusal({"trace", "--lead-up", "8", "-i", without_branches}), contains("has none"));
}
