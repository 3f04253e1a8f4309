// Names, scaling, resctrl and topology, on the files and numbers of other people's machines.
#include <unistd.h>

#include <filesystem>

#include "counting/layout.h"
#include "counting/resctrl.h"
#include "counting/resolver.h"
#include "model/error.h"
#include "support/machines.h"
#include "support/process.h"
#include "system/topology.h"

using namespace addrtop;

namespace {

namespace counting = addrtop::counting;
using addrtop::u32;
using test::operator+;  // NOLINT(misc-unused-using-decls)

// A host whose kernel takes every event but those with `lacking` in their name.
counting::Quantity resolve_on(const test::Machine& machine, const std::string& name,
                              const std::string& lacking = "nothing") {
  const test::ScratchFolder folder;
  test::write_machine(machine);
  const auto try_out = [&](const counting::Quantity& quantity) {
    if (quantity.formula.find(lacking) == std::string::npos) return;
    throw failure(Reason::unavailable, "no " + lacking, "");
  };
  return counting::resolve(name, {addrtop::probe_hardware("."), true, try_out});
}

counting::Reading evaluate_one(const counting::Quantity& quantity,
                               const std::vector<counting::RawCount>& counts,
                               bool follows_tasks = true) {
  const counting::Layout layout({&quantity, 1});
  REQUIRE(layout.events().size() == counts.size());
  return layout.evaluate(0, counts, follows_tasks);
}

test::Machine two_memory_controllers() {
  test::Machine machine = test::skylake();
  for (const char* box : {"uncore_imc_0/", "uncore_imc_1/"}) {
    for (const char* file :
         {"cpumask 0,28", "format/event config:0-7", "format/umask config:8-15",
          "events/cas_count_read event=0x04,umask=0x03", "events/cas_count_read.unit MiB",
          "events/cas_count_read.scale 6.103515625e-5"}) {
      machine.push_back(std::string(box) + file);
    }
  }
  return machine + test::Machine{"uncore_imc_1/type 15", "uncore_imc_free_running_0/type 16"};
}

}  // namespace

TEST_CASE("a preset takes the first recipe that the host has", "[counting]") {
  const counting::Quantity cycles = resolve_on(test::skylake(), "papi_tot_cyc:u");
  const perf_event_attr& attr = cycles.terms.at(0).events.at(0).attr;
  CHECK(attr.type == PERF_TYPE_HARDWARE);
  CHECK(attr.config == PERF_COUNT_HW_CPU_CYCLES);
  CHECK(attr.exclude_kernel + 0 == 1);

  CHECK(resolve_on(test::zen(3), "PAPI_TLB_DM").formula == "dTLB-load-misses + dTLB-store-misses");
  CHECK(resolve_on(test::zen(3), "PAPI_TLB_DM", "store").formula == "dTLB-load-misses");
  CHECK_REFUSED(resolve_on(test::skylake(), "PAPI_TLB_DM", "store"), "failure: no store");
  // Only Intel's cache-misses are those of the last level.
  CHECK(resolve_on(test::skylake(), "PAPI_L3_TCM").formula == "cache-misses");
  CHECK_REFUSED(resolve_on(test::zen(3), "PAPI_L3_TCM"), "no event of this CPU");
  const test::Machine arm =
      test::neoverse() + test::Machine{"armv8_pmuv3_0/events/l3d_cache_refill event=0x2a"};
  CHECK(resolve_on(arm, "l3-misses").terms.at(0).events.at(0).attr.config == 0x2a);
}

TEST_CASE("a count is scaled to the whole time, and absent if it never ran", "[counting]") {
  const counting::Quantity cycles = resolve_on(test::skylake(), "cycles");
  const counting::Reading quarter = evaluate_one(cycles, {{100, 400, 100}});
  CHECK(quarter.count == 400);
  CHECK(quarter.share() == 0.25);
  CHECK(evaluate_one(cycles, {{(1ULL << 60) + 1, 9, 9}}).count == (1ULL << 60) + 1);
  CHECK(evaluate_one(cycles, {{0, 0, 0}}).is_known());
  CHECK_FALSE(evaluate_one(cycles, {{5, 9, 9, true}}).is_known());

  const counting::Reading never = evaluate_one(cycles, {{0, 400, 0}});
  CHECK(std::isnan(value_of(never, 1, false)));
  CHECK_FALSE((never + never).is_known());
  CHECK((never + quarter).count == 800);
  CHECK((never + quarter).share() == 0.125);
}

TEST_CASE("derived presets and ratios are computed from scaled counts", "[counting]") {
  const counting::Quantity ipc = resolve_on(test::skylake(), "ipc");
  CHECK(value_of(evaluate_one(ipc, {{300, 10, 5}, {200, 10, 5}}), 1, true) == 1.5);
  CHECK(std::isnan(value_of(evaluate_one(ipc, {{300, 10, 5}, {0, 10, 0}}), 1, true)));

  counting::Quantity sum = resolve_on(test::skylake(), "tlb-data-misses");
  CHECK(evaluate_one(sum, {{30, 10, 5}, {4, 10, 5}}).count == 68);
  sum.terms[1].factor = -2;
  CHECK(evaluate_one(sum, {{30, 1, 1}, {4, 1, 1}}).count == 22);
  CHECK(evaluate_one(sum, {{7, 1, 1}, {4, 1, 1}}).count == 0);

  // One group counts an event once, however many names need it.
  const std::vector both{ipc, resolve_on(test::skylake(), "PAPI_TOT_CYC")};
  CHECK(counting::Layout(both).events().size() == 2);
}

TEST_CASE("time on the other kind of core is not taken for multiplexing", "[counting]") {
  const counting::Quantity cycles = resolve_on(test::alder_lake(), "cycles");
  const counting::Reading moved = evaluate_one(cycles, {{30, 100, 25}, {500, 100, 75}});
  CHECK(moved.count == 530);
  CHECK(moved.share() == 1);
  CHECK(evaluate_one(cycles, {{0, 103, 0}, {500, 100, 100}}).count == 500);
  CHECK(evaluate_one(cycles, {{0, 100, 0}, {500, 100, 50}}).count == 1000);
  CHECK(evaluate_one(cycles, {{10, 100, 50}, {500, 100, 50}}, false).count == 1020);
}

TEST_CASE("an uncore name covers each box, with its CPUs, scale and unit", "[counting]") {
  const std::string name =
      GENERATE("imc/cas_count_read/", "uncore_imc/cas_count_read/", "cas_count_read");
  const counting::Quantity reads = resolve_on(two_memory_controllers(), name);
  CHECK(reads.is_uncore());
  CHECK(reads.unit == "MiB");
  CHECK(reads.scale == 64.0 / (1 << 20));
  const auto& events = reads.terms.at(0).events;
  REQUIRE(events.size() == 2);
  CHECK(events[1].attr.type == 15);
  CHECK(events[1].attr.config == 0x0304);
  CHECK(events[1].cpus == std::vector<u32>{0, 28});
  CHECK(counting::Layout({&reads, 1}).groups().size() == 2);

  CHECK(resolve_on(two_memory_controllers(), "uncore_imc_1/event=4/").unit.empty());
  CHECK_REFUSED(resolve_on(two_memory_controllers() +
                               test::Machine{"uncore_imc_0/events/cas_count_read.scale much"},
                           name),
                "cannot read the scale");
}

TEST_CASE("resctrl gets a monitoring group for tasks, and loses it again", "[counting]") {
  namespace fs = std::filesystem;
  const test::ScratchFolder folder;
  test::write_machine({"/fs/tasks 1\n11", "/fs/mon_data/mon_L3_00/llc_occupancy 100",
                       "/fs/mon_groups/theirs/tasks 1", "/fs/gold/tasks 12\n13",
                       "/fs/gold/mon_data/mon_L3_00/llc_occupancy 20", "/fs/info/L3_MON/x 0"});
  fs::create_directory("fs/gold/mon_groups");
  const counting::ResctrlEvent& occupancy = *counting::find_resctrl_event("llc_occupancy");
  const std::string own = "/mon_groups/addrtop-" + std::to_string(::getpid());
  {
    counting::ResctrlMonitor monitor({.threads = {11, 13}}, "fs");
    CHECK(test::read_file("fs" + own + "/tasks") == "11\n");
    CHECK(test::read_file("fs/gold" + own + "/tasks") == "13\n");
    CHECK_FALSE(monitor.take(occupancy).has_value());
    // The kernel fills a new group, and empties it when it is removed.
    test::write_machine({"/fs" + own + "/mon_data/mon_L3_00/llc_occupancy 3",
                         "/fs/gold" + own + "/mon_data/mon_L3_00/llc_occupancy 4"});
    CHECK(monitor.take(occupancy) == 7U);
    for (const char* group : {"fs", "fs/gold"}) {
      fs::remove_all(group + own + "/mon_data");
      fs::remove(group + own + "/tasks");
    }
  }
  CHECK_FALSE(fs::exists("fs" + own));
  CHECK_FALSE(fs::exists("fs/gold" + own));

  CHECK_REFUSED(counting::ResctrlMonitor({.threads = {1}}, "fs"), "mon_groups/theirs");
  addrtop::TargetRequest system;
  system.all = true;
  CHECK(counting::ResctrlMonitor({addrtop::Target(system)}, "fs").take(occupancy) == 120U);
  CHECK_FALSE(fs::exists("fs" + own));
}

TEST_CASE("CPUs, caches and nodes are read from sysfs", "[counting]") {
  const test::ScratchFolder folder;
  test::Machine machine{"cpu/online 0,2-3",
                        "cpu/cpu2/topology/physical_package_id 1",
                        "cpu/cpu3/topology/thread_siblings_list 2-3",
                        "cpu/cpu2/cache/index0/level 1",
                        "cpu/cpu2/cache/index0/type Instruction",
                        "cpu/cpu2/cache/index1/level 3",
                        "cpu/cpu2/cache/index1/type Unified",
                        "cpu/cpu2/cache/index1/size 16384K",
                        "cpu/cpu2/cache/index1/shared_cpu_list 2-5",
                        "node/online 0,4",
                        "node/node4/cpulist 2-3",
                        "node/node4/distance 32 10",
                        "node/node4/meminfo Node 4 MemTotal:   2048 kB\nNode 4 MemFree:   1 kB"};
  for (std::string& line : machine) line.insert(0, "/sys/devices/system/");
  test::write_machine(machine);

  const auto cpus = list_cpus(".");
  REQUIRE(cpus.size() == 3);
  CHECK_FALSE(cpus[0].node.has_value());
  CHECK(cpus[1].package == 1U);
  CHECK(cpus[2].core == 2U);
  CHECK(cpus[2].node == 4U);
  const auto caches = list_caches(2, ".");
  REQUIRE(caches.size() == 2);
  CHECK_FALSE(caches[0].holds_data);
  CHECK(caches[1].bytes == 16 << 20);
  CHECK(caches[1].sharing_cpus == 4);
  const NodeFacts node = list_nodes(".").at(1);
  CHECK(node.bytes == 2 << 20);
  CHECK(node.free_bytes == 1024);
  CHECK(node.distances == std::vector<u32>{32, 10});
}
