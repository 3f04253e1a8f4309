// Counting on the emulated PMU, whose cores have 8 counters and count each operation as one cycle
// and one instruction.
#include <fcntl.h>

#include <filesystem>

#include "support/event_sets.h"
#include "support/stat.h"
#include "vm/guest.h"

using namespace test;

namespace {

std::string numbered_events(int count) {
  std::string list;
  for (int i = 0; i < count; ++i) {
    list += "cpu/instructions,cmask=" + std::to_string(i) + ",name=e" + std::to_string(i) + "/,";
  }
  return list;
}

Arguments on_operations(std::uint64_t count = operation_count) {
  return Arguments{"--"} + operations(0, count);
}

}  // namespace

TEST_CASE("presets, native events and ratios count the known operations", "[.][guest][counters]") {
  const EmulatedPmu pmu({"skylake"});
  const json counts = json::parse(
      succeed(Arguments{"env", "LIBPFM_FORCE_PMU=skx"} + stat_as_json +
              Arguments{"-e", "PAPI_TOT_CYC,instructions,PAPI_SR_INS,PAPI_LST_INS,PAPI_BR_INS",
                        "-e", "MEM_INST_RETIRED.ALL_STORES"} +
              on_operations())
          .out);
  // The emulation has no branch event, and its event for all loads counts nothing.
  CHECK(counts["counts"] == json{{"PAPI_TOT_CYC", operation_count},
                                 {"instructions", operation_count},
                                 {"PAPI_SR_INS", operation_count / 6},
                                 {"PAPI_LST_INS", operation_count / 6},
                                 {"MEM_INST_RETIRED.ALL_STORES", operation_count / 6},
                                 {"PAPI_BR_INS", nullptr}});
  CHECK(counts["metrics"] == json{{"ipc", 1}});
  const std::string listed = succeed(addrtop_cli + Arguments{"list", "PAPI_"}).out;
  CHECK_THAT(listed, contains("yes   PAPI_TOT_CYC"));
  CHECK_THAT(listed, contains("no    PAPI_BR_INS"));
}

TEST_CASE("twelve events take turns on eight counters, and are scaled", "[.][guest][counters]") {
  const EmulatedPmu pmu({"skylake"});
  constexpr double count = 400'000;
  const json counts = stat_of(numbered_events(12), on_operations(400'000));
  INFO(counts.dump());
  double counted = 0;
  for (const auto& event : counts["counts"].items()) {
    const double share = counts["measured"][event.key()];
    CHECK((share > 0 && share < 1));
    CHECK(event.value().get<double>() == Approx(count).epsilon(0.4));
    counted += event.value().get<double>() * share;
  }
  // However the turns fell, each operation met eight counters.
  CHECK(counted == Approx(8 * count).margin(12));
}

TEST_CASE("a group that never fits is absent, not zero", "[.][guest][counters]") {
  const EmulatedPmu pmu({"skylake"});
  const json counts = stat_of("page-faults,{" + numbered_events(9) + "}", on_operations());
  CHECK(counts["counts"].at("e0").is_null());
  CHECK(counts["measured"]["e8"] == 0);
  CHECK(counts["counts"]["page-faults"] > 0);
}

TEST_CASE("an event set counts its own operations, with and without turns",
          "[.][guest][counters]") {
  const EmulatedPmu pmu({"skylake"});
  const auto count_batches = [](const OwnedSet& set, int batches) {
    const std::vector<emulated_op> ops(1000, known::operation(0));
    const int device = ::open(EMULATED_PMU_DEVICE, O_WRONLY);
    REQUIRE_OK(addrtop_event_set_start(set));
    for (int i = 0; i < batches; ++i) CHECK(::write(device, ops.data(), 1000 * sizeof ops[0]) > 0);
    ::close(device);
    std::vector<addrtop_count> counts = set.read();
    REQUIRE_OK(addrtop_event_set_stop(set, nullptr, 0));
    return counts;
  };
  const auto exact = count_batches(OwnedSet("task-clock,PAPI_TOT_INS,ipc"), 2);
  CHECK(exact[1].count == 2000);
  CHECK(exact[1].measured == 1);
  CHECK(exact[2].value == 1);
  CHECK(count_batches(OwnedSet(numbered_events(9)), 1)[0].flags == 0);
  for (const addrtop_count& count : count_batches(
           OwnedSet(numbered_events(12), ADDRTOP_TARGET_THREADS, {}, ADDRTOP_MULTIPLEX), 300)) {
    CHECK(count.measured < 1);
    CHECK(count.value == Approx(300'000).epsilon(0.4));
  }
}

TEST_CASE("a task that changes its kind of core is counted once, unscaled",
          "[.][guest][counters]") {
  const EmulatedPmu pmu({"alderlake"});
  const json counts = stat_of("instructions,cpu_atom/instructions/", on_operations());
  INFO(counts.dump());
  CHECK(counts["counts"]["instructions"].get<double>() == Approx(operation_count).epsilon(0.05));
  CHECK(counts["counts"]["cpu_atom/instructions/"].get<double>() ==
        Approx(operation_count / 2.0).epsilon(0.05));
}

TEST_CASE("CPUs and cgroups count their own operations", "[.][guest][counters]") {
  const EmulatedPmu pmu({"skylake"});
  const auto instructions = [](const Arguments& flags) {
    return stat_of("instructions", flags)["counts"]["instructions"];
  };
  CHECK(instructions(Arguments{"-a"} + on_operations()) == operation_count);
  CHECK(instructions(Arguments{"-C", "1"} + on_operations()) == operation_count / 2);

  std::filesystem::create_directory("/sys/fs/cgroup/counted");
  const std::string program = paths::operations;
  CHECK(instructions({"-G", "counted", "--", "sh", "-c",
                      program + " 50 0; echo $$ >/sys/fs/cgroup/counted/cgroup.procs; " + program +
                          " 600 0"}) == 600);
  std::filesystem::remove("/sys/fs/cgroup/counted");
}

TEST_CASE("uncore and RAPL counters are read once a box, in their units", "[.][guest][counters]") {
  const EmulatedPmu pmu({"skylake", "uncore=1"});
  const Arguments target = GENERATE(Arguments{}, Arguments{"-a"});
  const json counts = stat_of(
      "{imc/cas_count_read/,cycles},uncore_imc_1/event=4,umask=3/,cas_count_write,power/"
      "energy-pkg/",
      target + on_operations());
  // Of six operations, the first, second and fifth load, and the third stores.
  constexpr double lines_in_mib = 16384;
  CHECK(counts["counts"] == json{{"imc/cas_count_read/", operation_count / 2.0 / lines_in_mib},
                                 {"cycles", operation_count},
                                 {"uncore_imc_1/event=4,umask=3/", operation_count / 6},
                                 {"cas_count_write", operation_count / 6.0 / lines_in_mib},
                                 {"power/energy-pkg/", operation_count / 0x1p32}});
  CHECK(counts["units"]["power/energy-pkg/"] == "Joules");
  CHECK(counts["system_wide"].size() == 4);
}
