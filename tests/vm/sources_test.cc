// Each hardware source, end to end, against the operations that the emulated PMU was given.
#include "vm/guest.h"

using namespace test;

namespace {

struct Machine {
  Arguments personality;
  std::string source;

  [[nodiscard]] bool is(const std::string& name) const { return personality[0] == name; }

  // Empty where this kind of hardware gives the operation none.
  [[nodiscard]] std::string latency(const emulated_op& op) const {
    const bool is_load = op.kind == EMULATED_LOAD;
    bool has_one = true;
    if (source == "ibs") has_one = is_load && op.latency >= 40;
    if (is("skylake")) has_one = is_load;
    return has_one ? std::to_string(op.latency) : "";
  }

  // What this kind of hardware can tell of the operation's level.
  [[nodiscard]] std::string level(const emulated_op& op) const {
    std::string real = known::level_for(op.latency).name;
    if (op.kind == EMULATED_LOAD) return is("zen3") && real == "L3" ? "cache" : real;
    if (is("skylake")) return real == "L1" ? real : "L1-miss";
    const bool is_known = source == "pebs" || (source == "ibs" && (real == "L1" || real == "L2"));
    return is_known ? real : "";
  }

  [[nodiscard]] bool samples_by_default(const emulated_op& op) const {
    if (source != "pebs" || !known::is_access(op)) return known::is_access(op);
    return op.kind == EMULATED_LOAD ? op.latency > 30 : !is("westmere");
  }
};

const Machine skylake{{"skylake"}, "pebs"};
const Machine sapphire{{"sapphire"}, "pebs"};
const Machine zen3{{"zen3"}, "ibs"};
const Machine zen5{{"zen5"}, "ibs"};
const Machine neoverse{{"neoverse"}, "spe"};

// The module has PEBS and IBS only on x86-64.
std::vector<Machine> of_this_guest(std::vector<Machine> machines) {
#if defined(__aarch64__)
  std::erase_if(machines, [](const Machine& machine) { return machine.source != "spe"; });
#endif
  return machines;
}

Arguments paths_of_this_kernel() {
  return read_file("/proc/sys/kernel/osrelease").starts_with("5.") ? Arguments{"mmap"}
                                                                   : Arguments{"bpf", "mmap"};
}

std::vector<std::string> tids_in(const std::string& out) {
  std::vector<std::string> tids;
  for (const std::string& line : split(out, '\n')) {
    if (line.starts_with("tid ")) tids.push_back(line.substr(4));
  }
  return tids;
}

}  // namespace

TEST_CASE("--source auto finds each PMU, and reports exactly its samples on both paths",
          "[.][guest][verifier][arm64][old-kernel]") {
  const Machine machine = GENERATE(from_range(of_this_guest(
      {skylake, Machine{{"westmere"}, "pebs"}, sapphire, Machine{{"alderlake"}, "pebs"}, zen3,
       Machine{{"zen4"}, "ibs"}, zen5, neoverse, Machine{{"neoverse", "spe_context=0"}, "spe"}})));
  const EmulatedPmu pmu(machine.personality);
  for (const std::string& path : paths_of_this_kernel()) {
    CAPTURE(machine.personality, path);
    const auto tids = tids_in(record_operations({"--path", path}).out);
    check_samples(trace("ip,addr,latency,op,level,pid,tid,cpu,comm,kernel"),
                  [&](const emulated_op& op, std::uint64_t index) {
                    if (!machine.samples_by_default(op)) return Row{};
                    const std::size_t half = index < operation_count / 2 ? 0 : 1;
                    return Row{{"addr", hex(op.addr)},
                               {"latency", machine.latency(op)},
                               {"op", op.kind == EMULATED_LOAD ? "load" : "store"},
                               {"level", machine.level(op)},
                               {"pid", tids.at(0)},
                               {"tid", tids.at(half)},
                               {"cpu", std::to_string(half)},
                               {"comm", "operations"},
                               {"kernel", known::is_kernel(op) ? "true" : "false"}};
                  });
    const json result = report({"--by", "op"});
    CHECK(json{result["source"], result["path"], result["latency_unit"], result["warnings"]} ==
          json{machine.source, path, "cycles", json::array()});
    // IBS tags any operation, and a third of ours are no accesses.
    CHECK(result["totals"]["filtered"] == (machine.source == "ibs" ? operation_count / 3 : 0));
  }
}

TEST_CASE("trace --min-latency 200 -p PID works on each vendor, and leaves other processes out",
          "[.][guest][arm64]") {
  const Machine machine = GENERATE(from_range(of_this_guest({skylake, sapphire, zen3, neoverse})));
  const Arguments path =
      GENERATE(Arguments{}, Arguments{"--path", "bpf"}, Arguments{"--path", "mmap"});
  CAPTURE(machine.personality, path);
  const EmulatedPmu pmu(machine.personality);
  Process target(operations() + Arguments{"wait"});
  target.wait_for("ready");
  Process tracer(addrtop_cli +
                 Arguments{"trace", "--min-latency", "200", "-p", target.pid_text(), "--format",
                           "csv", "--fields", "ip,addr"} +
                 path);
  tracer.wait_for(", path ");
  succeed(operations());
  target.send_line();
  // While the target still runs, without the help of its exit.
  tracer.wait_for(hex(known::operation(1194).addr));
  target.finish();
  const Finished traced = tracer.finish();
  check_addresses(
      [&](const emulated_op& op) {
        return known::is_access(op) && !machine.latency(op).empty() && op.latency >= 200;
      },
      parse_table(traced.out, ','));
  if (machine.source != "ibs") {
    CHECK_THAT(traced.err, contains("hardware_filter"));
    // No threshold applies to stores in hardware.
    if (!machine.is("sapphire")) CHECK_THAT(traced.err, contains("= 0 filtered"));
    CHECK(EmulatedPmu::counter("filtered") > 0);
  }
}

TEST_CASE("PEBS sends single records to BPF, and batches for the mmap path", "[.][guest]") {
  const EmulatedPmu pmu(GENERATE(as<Machine>{}, skylake, sapphire).personality);
  record_operations({"--path", "bpf"});
  CHECK(EmulatedPmu::counter("bypassed") == 0);
  const std::uint64_t interrupts = EmulatedPmu::counter("overflowed");
  record_operations({"--path", "mmap"});
  CHECK(EmulatedPmu::counter("overflowed") - interrupts < interrupts / 10);
  CHECK(EmulatedPmu::counter("bypassed") > interrupts / 2);
}

TEST_CASE("PEBS falls back to the precision that the CPU has, and says so", "[.][guest]") {
  const EmulatedPmu pmu({"skylake", "max_precise=1"});
  CHECK_THAT(record_operations({}).err, contains("only precision 1"));
  check_addresses([](const emulated_op& op) { return skylake.samples_by_default(op); });
}

TEST_CASE("misses and operations are pushed down, and software checks the rest",
          "[.][guest][arm64]") {
  const Machine machine = GENERATE(from_range(of_this_guest({sapphire, zen5, neoverse})));
  CAPTURE(machine.personality);
  const EmulatedPmu pmu(machine.personality);
  record_operations({"--filter", "op == load && level == RAM && latency > 400 && !kernel"});
  check_addresses([](const emulated_op& op) {
    return op.kind == EMULATED_LOAD && op.latency > 400 && !known::is_kernel(op);
  });
  const json result = report();
  CHECK_THAT(result["hardware_filter"], contains("loads") && contains("latency"));
  CHECK(result["totals"]["seen"] < operation_count / 4);
}

TEST_CASE("hardware samples aggregate to the same counts on both paths",
          "[.][guest][verifier][arm64]") {
  const Machine machine = GENERATE(from_range(of_this_guest({sapphire, zen3, neoverse})));
  const EmulatedPmu pmu(machine.personality);
  std::map<std::string, std::uint64_t> expected;
  for (std::uint64_t index = 0; index < operation_count; ++index) {
    const emulated_op op = known::operation(index);
    if (machine.samples_by_default(op)) ++expected[hex(op.addr / 4096 * 4096)];
  }
  for (const std::string path : {"bpf", "mmap"}) {
    CAPTURE(machine.personality, path);
    // System-wide, where only the switches tell whose an SPE record is.
    record_operations({"--path", path, "--by", "page", "-a", "--filter", "comm == operations"});
    std::map<std::string, std::uint64_t> counts;
    const json result = report();
    for (const json& row : result["rows"])
      counts[row["page"]] += row["samples"].get<std::uint64_t>();
    CHECK(counts == expected);
  }
}

TEST_CASE("a user without privileges gets their own user-mode samples", "[.][guest][arm64]") {
  const Machine machine = GENERATE(from_range(of_this_guest({sapphire, neoverse})));
  CAPTURE(machine.personality);
  const EmulatedPmu pmu(machine.personality);
  const Finished recorded =
      run(addrtop_cli + Arguments{"record", "--"} + operations(), become_nobody);
  CHECK_THAT(recorded.err, contains("source " + machine.source) && contains("path mmap"));
  check_addresses([&](const emulated_op& op) {
    return machine.samples_by_default(op) && !known::is_kernel(op);
  });
}

TEST_CASE("the self-test passes where samples are right, and fails where there are none",
          "[.][guest]") {
  const auto [machine, runs_freely] = GENERATE(std::pair{skylake, true}, std::pair{zen3, true},
                                               std::pair{neoverse, true}, std::pair{zen3, false});
  const EmulatedPmu pmu(machine.personality + Arguments{runs_freely ? "free_run=1" : "free_run=0"});
  const Finished examined =
      run(addrtop_cli + Arguments{"doctor", "--selftest", "--format", "json"});
  const json result = json::parse(examined.out);
  INFO(result["selftest"].dump(1));
  CHECK(result["auto"] == machine.source);
  for (const char* path : {"/bpf", "/mmap"})
    CHECK(result["selftest"].at(machine.source + path)["passed"] == runs_freely);
  if (!runs_freely) CHECK(examined.status == 1);
}
