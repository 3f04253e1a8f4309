// --lead-up on the emulated PMU, whose Intel PT holds a trace that was encoded from single steps.
#include "support/perf_data.h"
#include "support/traced_runs.h"
#include "vm/guest.h"

using namespace test;

namespace {

// The program that gives the PMU `trace` and then `loads`, and faults at its store.
Arguments feeding(const std::string& trace, const std::vector<emulated_op>& loads = {}) {
  std::string bytes;
  for (std::size_t start = 0; start < trace.size(); start += sizeof(emulated_op::trace)) {
    emulated_op op{};
    op.kind = EMULATED_TRACE;
    op.trace_size = static_cast<std::uint32_t>(trace.copy(op.trace, sizeof op.trace, start));
    bytes += bytes_of(op);
  }
  for (const emulated_op& load : loads) bytes += bytes_of(load);
  write_file("operations", bytes);
  return {branchy, "feed", "operations"};
}

emulated_op load_at(std::uint64_t ip, std::uint32_t latency) {
  emulated_op op = known::operation(0);
  op.ip = ip;
  op.latency = latency;
  return op;
}

}  // namespace

TEST_CASE("--lead-up gives each slow load the branches before it, from Intel PT",
          "[.][guest][verifier]") {
  const EmulatedPmu pmu({GENERATE("sapphire", "alderlake"), "has_pt=1"});
  const MarkedRun marked;
  const Arguments program =
      feeding(marked.trace(40).bytes, {load_at(marked.store, 50), load_at(marked.store, 400)});
  const Finished recorded =
      record_operations({"--lead-up", "100", "--min-latency", "200", "-g"}, program);
  CHECK_THAT(recorded.err, !contains("no lead-up"));
  const std::vector<Row> rows = trace("latency,branches");
  REQUIRE(rows.size() == 1);
  CHECK(rows[0].at("latency") == "400");
  CHECK(edges_in(rows[0].at("branches")) == marked.lead_up(100));
  CHECK(
      edges_in(trace("branches", {"-i", "addrtop.data", "--lead-up", "3"}).at(0).at("branches")) ==
      marked.lead_up(3));
}

TEST_CASE("--lead-up gives a page fault the branches before it, without privileges", "[.][guest]") {
  const EmulatedPmu pmu({"skylake", "has_pt=1"});
  const MarkedRun marked;
  const Arguments program = feeding(marked.trace(0).bytes);
  using std::filesystem::perms;
  std::filesystem::permissions(".", perms::all);
  std::filesystem::permissions("operations", perms::all);
  const Finished traced =
      run(addrtop_cli +
              Arguments{"trace", "--source", "faults", "--lead-up", "8", "--filter",
                        "ip == " + hex(marked.store), "--format", "json", "--"} +
              program,
          become_nobody);
  INFO(traced.err);
  REQUIRE(traced.status == 0);
  const json branches = json::parse(traced.out).at("branches");
  std::vector<Edge> edges;
  for (const json& branch : branches)
    edges.emplace_back(number(branch["from"]), number(branch["to"]));
  CHECK(edges == marked.lead_up(8));
  CHECK(json{branches[0]["from_function"], branches[0]["to_function"]} ==
        json{"main", "store_into"});

  const json traces =
      json::parse(succeed(addrtop_cli + Arguments{"doctor", "--format", "json"}).out)["traces"];
  CHECK(json{traces["intel_pt"]["available"], traces["cs_etm"]["available"]} == json{true, false});
  CHECK_THAT(traces["lead-up"]["detail"].get<std::string>(), contains("comes from Intel PT"));
  CHECK_THAT(succeed(addrtop_cli + Arguments{"list", "intel_pt"}).out,
             contains("trace     yes   intel_pt"));
}

TEST_CASE("--lead-up comes from the stack of branches where there is no trace", "[.][guest]") {
  const EmulatedPmu pmu({"skylake"});
  emulated_op load = load_at(0x508, 400);
  load.branch_count = 4;
  // The newest is a call that came after the load.
  std::ranges::copy(
      std::array<emulated_branch, 4>{
          {{0x520, 0x900, 1, 0}, {0x110, 0x500, 1, 0}, {0x90, 0x100, 1, 0}, {0x10, 0x80, 1, 0}}},
      load.branches);
  record_operations({"--lead-up", "2", "--min-latency", "200", "--path", GENERATE("bpf", "mmap")},
                    feeding("", {load}));
  CHECK(edges_in(trace("branches").at(0).at("branches")) ==
        std::vector<Edge>{{0x110, 0x500}, {0x90, 0x100}});
}
