// What real drivers do to a run: limits, lost notices, other profilers, batches and refusals.
#include <csignal>

#include "support/agent.h"
#include "support/stored_chains.h"
#include "vm/guest.h"

namespace test {
namespace {

const Arguments loads_of_operations{"--filter", "op == load && latency >= 40"};

bool is_load_beyond_l1(const emulated_op& op) {
  return op.kind == EMULATED_LOAD && op.latency >= 40;
}

TEST_CASE("SPE samples a process with more threads than can have events",
          "[.][guest][verifier][arm64]") {
  const EmulatedPmu pmu({"neoverse", GENERATE("spe_context=0", "spe_context=1")});
  Process target(operations() + Arguments{"wait", "1100"});
  target.wait_for("ready");
  for (const char* path : {"mmap", "bpf"}) {
    Recording recording({"-p", target.pid_text(), "--path", path});
    succeed(operations());
    const std::size_t printed = target.out().size();
    target.send_line();
    wait_until([&] { return target.out().find("done", printed) != std::string::npos; }, "a round");
    CHECK_THAT(recording.stop().err, contains("picking it out"));
    CAPTURE(path, EmulatedPmu::counter("aux_records"));
    check_addresses(known::is_access);
  }
}

TEST_CASE("SPE on CPUs sees every operation while its quiet buffers are flushed", "[.][guest]") {
  const EmulatedPmu pmu({"neoverse"});
  Process target(operations(0, 20'000) + Arguments{"wait"});
  target.wait_for("ready");
  // The hardware's filter passes nothing, so no buffer reaches its watermark.
  Recording recording({"-a", "--min-latency", "4000"});
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  while (std::chrono::steady_clock::now() < end) {
    const std::size_t printed = target.out().size();
    target.send_line();
    wait_until([&] { return target.out().find("done", printed) != std::string::npos; }, "a round");
  }
  recording.stop();
  CHECK(EmulatedPmu::counter("filtered") > 0);
  CHECK(EmulatedPmu::counter("filtered") + EmulatedPmu::counter("aux_records") ==
        EmulatedPmu::counter("ops"));
}

TEST_CASE("beside PEBS's loads a store weighs one, and alone its period", "[.][guest]") {
  const EmulatedPmu pmu({"alderlake"});
  const Arguments path{"--path", GENERATE("bpf", "mmap")};
  record_operations(path);
  const json rows = report({"--by", "op"})["rows"];
  REQUIRE(rows.size() == 2);
  CHECK(rows[0]["op"] == "load");
  CHECK(json{rows[1]["op"], rows[1]["weight"]} == json{"store", operation_count / 6});

  // Half of these come from an Atom core, whose driver calls them loads.
  record_operations(path + Arguments{"--filter", "op == store"});
  const json stores = report({"--by", "op"})["rows"].at(0);
  CHECK(json{stores["samples"], stores["weight"]} ==
        json{operation_count / 6, operation_count / 6 * 1'000'003});
}

TEST_CASE("SPE goes on when the notices of a full buffer were lost", "[.][guest][arm64]") {
  const EmulatedPmu pmu({"neoverse"});
  Process target(operations() + Arguments{"wait"});
  target.wait_for("ready");
  Recording recording({"-a", "--ring-size", "8K"});
  recording.pause();
  succeed({paths::operations, "0", "0", "switch", "4000"});
  target.send_line();
  target.wait_for("done");
  recording.signal(SIGCONT);
  const std::uint64_t before = EmulatedPmu::counter("aux_records");
  wait_until([&] { return report()["totals"]["kept"] == before; }, "the samples without a notice");
  target.send_line();
  target.finish();
  CHECK_THAT(recording.stop().err, contains("notices of SPE data"));
  std::map<std::string, std::uint64_t> by_cpu;
  for (const Row& sample : trace("cpu")) ++by_cpu[sample.at("cpu")];
  // A round overfills each CPU's buffer.
  CHECK(std::min(by_cpu["0"], by_cpu["1"]) > before * 3 / 4);
}

TEST_CASE("two runs that take turns on the hardware both have whole weights", "[.][guest]") {
  using Rivals = std::tuple<std::string, Arguments, Arguments>;
  const auto [personality, first, second] =
      GENERATE(Rivals{"zen4", {"--path", "bpf"}, {"--path", "mmap"}},
               Rivals{"zen4", {"--consumers", "2"}, {"--consumers", "1"}},
               Rivals{"skylake",
                      {"--min-latency", "100", "--path", "mmap"},
                      {"--min-latency", "200", "--path", "mmap"}});
  CAPTURE(personality, first);
  Process target(workload + Arguments{"spin", "4000", "wait"});
  target.wait_for("ready");
  // On a slow host the two samplers would execute as many operations as the target.
  const EmulatedPmu pmu({personality, "free_run=1", "free_run_pid=" + target.pid_text()});
  // IBS is on CPUs whatever the target, and PEBS on the mmap path is on its tasks.
  const Arguments shared{"-c", "4096", "-p", target.pid_text()};
  Recording one(first + shared + Arguments{"-o", "one.data"});
  Recording other(second + shared + Arguments{"-o", "other.data"});
  const std::uint64_t before = EmulatedPmu::counter("ops");
  target.send_line();
  target.wait_for("done");
  const auto executed = static_cast<double>(EmulatedPmu::counter("ops") - before);
  for (Recording* recording : {&one, &other}) recording->signal(SIGINT);
  for (Recording* recording : {&one, &other})
    CHECK_THAT(recording->finish().err, contains("took turns"));
  for (const char* file : {"one.data", "other.data"}) {
    const json row = report({"-i", file, "--by", "pid"})["rows"].at(0);
    CHECK(row["samples"].get<double>() < 0.7 * executed);
    CHECK(row["weight"].get<double>() / 4096 == Approx(executed).epsilon(0.3));
  }
}

TEST_CASE("a run that gets no turn on the hardware says so", "[.][guest]") {
  const EmulatedPmu pmu({"zen4"});
  const Recording pinned({"-e", "ibs_op//D", "-a", "-o", "pinned.data"});
  CHECK_THAT(record_operations({}, {"sleep", "0.5"}).err, contains("had no turn"));
}

TEST_CASE("auto goes on to the timer where another run has SPE", "[.][guest]") {
  const EmulatedPmu pmu({"neoverse"});
  Process target(operations() + Arguments{"wait"});
  target.wait_for("ready");
  const Recording first({"-p", target.pid_text(), "-o", "first.data"});
  CHECK_THAT(Recording({"-p", target.pid_text()}).stop().err, contains("spe does not open"));
}

TEST_CASE("IBS's call chains come from the registers of the interrupt", "[.][guest][verifier]") {
  const EmulatedPmu pmu({"zen3"});
  record_operations({"--path", "bpf", "--call-graph", "fp", "--filter", "!kernel"});
  const std::vector<StoredChain> chains = read_stored_chains();
  REQUIRE(!chains.empty());
  // The operations' ips are made up, and lie far below the program's real code.
  CHECK(std::ranges::all_of(chains, [](const StoredChain& chain) {
    return !chain.frames.empty() && chain.frames[0] > known::operation(operation_count).ip;
  }));
}

TEST_CASE("throttling is reported where only a group's leader tells of it", "[.][guest]") {
  const EmulatedPmu pmu({"sapphire", "throttles_groups=1", "pebs_batch=1"});
  record_operations(
      {"-a", "--filter", "op == load", "--path", GENERATE("bpf", "mmap")},
      {"sh", "-c", "$0 4 " + std::to_string(EMULATED_THROTTLE) + "; sleep 0.1", paths::operations});
  CHECK(report()["throttled_ns"] > 0);
}

TEST_CASE("PEBS's batch is fetched from a thread that never leaves its CPU", "[.][guest]") {
  const EmulatedPmu pmu({"skylake", "pebs_batch=4096"});
  Process target(operations(0, 60) + Arguments{"spin"});
  target.wait_for("ready");
  Process tracer(addrtop_cli +
                 Arguments{"trace", "--path", "mmap", "-p", target.pid_text(), "--format", "csv"} +
                 loads_of_operations);
  tracer.wait_for(", path ");
  target.send_line();
  tracer.wait_for(hex(known::operation(1).addr));
  CHECK(EmulatedPmu::counter("read_out") > 0);
}

TEST_CASE("auto goes on to the timer where the PMU refuses its events", "[.][guest]") {
  const EmulatedPmu pmu({"skylake", "open_error=" + std::to_string(ENXIO)});
  CHECK_THAT(record_operations({}).err, contains("source timer") && contains("pebs does not open"));
  for (const Arguments& flags :
       {Arguments{"--source", "pebs"}, Arguments{"--min-latency", "200"}}) {
    const Finished refused =
        run(addrtop_cli + Arguments{"record"} + flags + Arguments{"--", "true"});
    CHECK(refused.status == 1);
    CHECK_THAT(refused.err, contains("cannot sample"));
  }
}

TEST_CASE("IBS leaves out the accesses of a virtual machine", "[.][guest]") {
  const EmulatedPmu pmu({"zen4"});
  record_operations(loads_of_operations + Arguments{"--path", GENERATE("bpf", "mmap")},
                    operations(EMULATED_IN_GUEST));
  check_samples(trace("ip,addr"), [](const emulated_op& op, std::uint64_t index) {
    return is_load_beyond_l1(op) && index % 100 != 1 ? Row{{"addr", hex(op.addr)}} : Row{};
  });
}

#if defined(__aarch64__)
TEST_CASE("without a clock speed, the agent has each metric in cycles that we ship a query for",
          "[.][arm64]") {
  const EmulatedPmu pmu({"neoverse", "free_run=1"});
  const Process target(workload + Arguments{"spin", "600000"});
  const RunningAgent agent(target, {"--budget", "100%"});
  std::string metrics;
  wait_until(
      [&] {
        metrics = run({"wget", "-qO-", "http://" + agent.address + "/metrics"}).out;
        return metrics.find(
                   R"(addrtop_latency_cycles_count{source="spe",cgroup="/",process="workload")") !=
               std::string::npos;
      },
      "SPE's latencies");
  const auto used =
      split(shell(std::string("cat ") + paths::source_folder +
                  "/tools/deploy/* | grep -oE '\\(addrtop_[a-z_]*cycles[a-z_]*' | tr -d '('")
                .out,
            '\n');
  CHECK(used.size() >= 7);
  for (const std::string& metric : used) CHECK_THAT(metrics, contains("\n" + metric + "{"));
}
#endif

TEST_CASE("physical addresses are there on the path that auto takes", "[.][guest][verifier]") {
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "-e", "minor-faults", "--phys-data", "--"} + workload +
          Arguments{"pages", "50"});
  const std::vector<Row> samples = trace("phys_addr");
  CHECK(std::ranges::count_if(samples,
                              [](const Row& row) { return !row.at("phys_addr").empty(); }) >= 50);
}

}  // namespace
}  // namespace test
