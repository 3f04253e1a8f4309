// Extra state, events by name, and the ways in which hardware loses samples.
#include <csignal>

#include "vm/guest.h"

using namespace test;

namespace {

bool is_slow_load(const emulated_op& op) { return op.kind == EMULATED_LOAD && op.latency >= 40; }

Arguments slow_loads_on_each_path() {
  return {"--filter", "op == load && latency >= 40", "--path", GENERATE("bpf", "mmap")};
}

}  // namespace

TEST_CASE("PEBS gives instruction latencies, transactions, registers and branches",
          "[.][guest][verifier]") {
  const EmulatedPmu pmu({"sapphire"});
  record_operations(slow_loads_on_each_path() +
                    Arguments{"--latencies", "--transaction", "-I", "-b", "-g"});
  std::uint64_t loads = 0;
  std::uint64_t mispredicted = 0;
  check_samples(trace("ip,instruction_latency,transaction,branches"), [&](const emulated_op& op,
                                                                          std::uint64_t index) {
    if (!is_slow_load(op)) return Row{};
    ++loads;
    mispredicted += op.branches[0].mispredicted;
    return Row{{"instruction_latency", std::to_string(op.instruction_latency)},
               {"transaction", hex(op.transaction)},
               {"branches", hex(op.branches[0].from) + "/0x600000/" + (index % 4 == 0 ? "M" : "P") +
                                "/9 0x700000/0x800000/P/5"}};
  });
  const Row first = trace("ip,registers,callchain").at(0);
  CHECK_THAT(first.at("registers"), contains("ip=" + first.at("ip")));
  CHECK(!first.at("callchain").empty());

  const json rows = json::parse(
      succeed(addrtop_cli + Arguments{"report", "--branches", "--format", "json"}).out)["rows"];
  REQUIRE(rows.size() == 3);
  CHECK(json{rows[0]["from"], rows[0]["to"], rows[0]["count"], rows[0]["cycles"]} ==
        json{"0x700000", "0x800000", loads, 5 * loads});
  CHECK(json{rows[1]["from"], rows[1]["mispredicted"]} == json{"0x500000", mispredicted});
}

TEST_CASE("--call-graph lbr makes call chains of the branch stack", "[.][guest]") {
  const EmulatedPmu pmu({"skylake"});
  record_operations(slow_loads_on_each_path() +
                    Arguments{"--call-graph", "lbr", "--filter", "!kernel"});
  check_samples(trace("ip,callchain"), [](const emulated_op& op, std::uint64_t /*index*/) {
    if (!is_slow_load(op) || known::is_kernel(op)) return Row{};
    return Row{{"callchain", hex(op.ip) + " " + hex(op.branches[0].from) + " 0x700000"}};
  });
}

TEST_CASE("IBS and SPE give physical addresses, nodes and further latencies",
          "[.][guest][verifier]") {
  const std::string personality = GENERATE("zen4", "neoverse");
  const EmulatedPmu pmu({personality});
  record_operations(slow_loads_on_each_path() + Arguments{"--phys-data", "--latencies"});
  const std::string other = personality == "zen4" ? "instruction_latency" : "issue_latency";
  check_samples(trace("ip,phys_addr,node,translation_latency," + other),
                [&](const emulated_op& op, std::uint64_t /*index*/) {
                  if (!is_slow_load(op)) return Row{};
                  return Row{{"phys_addr", hex(op.phys_addr)},
                             {"node", "0"},
                             {"translation_latency", std::to_string(op.translation_latency)},
                             {other, std::to_string(op.instruction_latency)}};
                });
}

TEST_CASE("IBS by name: fetches, and modes that the driver cannot leave out", "[.][guest]") {
  const EmulatedPmu pmu({"zen3"});
  const Arguments path{"--path", GENERATE("bpf", "mmap")};
  record_operations(path + Arguments{"-e", "ibs_fetch//"});
  check_samples(trace("ip,addr,op,latency"), [](const emulated_op& op, std::uint64_t /*index*/) {
    return Row{{"addr", hex(op.ip)}, {"op", "exec"}, {"latency", std::to_string(op.latency)}};
  });
  record_operations(path + Arguments{"-e", "ibs_op//u"});
  check_addresses(
      [](const emulated_op& op) { return known::is_access(op) && !known::is_kernel(op); });
}

TEST_CASE("a PEBS event by name gets its leader", "[.][guest]") {
  const EmulatedPmu pmu({"sapphire"});
  record_operations({"-e", GENERATE("cpu/mem-loads,ldlat=99/P",
                                    "{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=99/}:pp")});
  check_addresses(
      [](const emulated_op& op) { return op.kind == EMULATED_LOAD && op.latency > 99; });
}

TEST_CASE("throttling is reported", "[.][guest]") {
  const EmulatedPmu pmu({"zen3"});
  record_operations(
      {"--path", GENERATE("bpf", "mmap")},
      {"sh", "-c", "$0 4 " + std::to_string(EMULATED_THROTTLE) + "; sleep 0.1", paths::operations});
  CHECK(report()["throttled_ns"] > 0);
}

TEST_CASE("SPE's damaged packets and collisions are counted, and cost only their records",
          "[.][guest][arm64]") {
  const EmulatedPmu pmu({"neoverse"});
  record_operations({"--path", GENERATE("bpf", "mmap")},
                    operations(EMULATED_DAMAGED | EMULATED_COLLISION));
  std::uint64_t damaged = 0;
  check_samples(trace("ip,addr"), [&](const emulated_op& op, std::uint64_t index) {
    if (known::is_access(op) && index % 100 == 1) ++damaged;
    return known::is_access(op) && index % 100 != 1 ? Row{{"addr", hex(op.addr)}} : Row{};
  });
  const json result = report();
  CHECK(result["totals"]["lost"] == damaged);
  CHECK_THAT(result["warnings"].dump(), contains("damaged") && contains("collision"));
}

TEST_CASE("after its buffer was full, SPE says so and goes on", "[.][guest][arm64]") {
  const EmulatedPmu pmu({"neoverse", "spe_context=0"});
  Process target(operations() + Arguments{"wait"});
  target.wait_for("ready");
  const Arguments scope = GENERATE(Arguments{"-a", "--filter", "comm == operations"}, Arguments{});
  Recording recording((scope.empty() ? Arguments{"-p", target.pid_text()} : scope) +
                      Arguments{"--ring-size", "8K"});
  recording.pause();
  target.send_line();
  target.wait_for("done");
  recording.signal(SIGCONT);
  const std::uint64_t before = EmulatedPmu::counter("aux_records");
  REQUIRE(EmulatedPmu::counter("missed") > 0);
  wait_until([&] { return report()["totals"]["kept"] == before; }, "the first samples");
  target.send_line();
  target.finish();
  recording.signal(SIGINT);
  CHECK_THAT(recording.finish().err, contains("truncated"));
  CHECK(EmulatedPmu::counter("aux_records") > before);
  CHECK(report()["totals"]["kept"] == EmulatedPmu::counter("aux_records"));
}
