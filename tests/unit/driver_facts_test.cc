// What the kernel's drivers really give and demand, by their source in Linux 6.1, 6.12 and 7.2.
#include <thread>

#include "bpf/data_source.h"
#include "bpf/spe_source.h"
#include "capture/budget/slicer.h"
#include "capture/perf/ring_sizes.h"
#include "formats/spe/tasks.h"
#include "model/vocabulary.h"
#include "sources/source.h"
#include "support/machines.h"
#include "support/process.h"

namespace test {
namespace {

using namespace addrtop;

std::string level_name(u64 data_src) {
  return std::string(word_for(level_words, bit(at_level_of(data_src))));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments become parts of names
#define OLD_LEVEL(name) (PERF_MEM_S(LVL, name) | PERF_MEM_S(LVL, HIT))
#define NEW_LEVEL(name) (PERF_MEM_S(LVLNUM, name) | PERF_MEM_S(LVL, HIT))
// NOLINTEND(bugprone-macro-parentheses)

TEST_CASE("each driver's words have their levels") {
  constexpr u64 remote = PERF_MEM_S(REMOTE, REMOTE);
  const auto [origin, word, level] = GENERATE_COPY(table<std::string, u64, std::string>({
      {"Zen 2 and 3, Linux 6.1, a local cache", OLD_LEVEL(L3) | OLD_LEVEL(REM_CCE1), "cache"},
      {"Zen 2 and 3, Linux 6.12", OLD_LEVEL(L3) | OLD_LEVEL(REM_CCE1) | NEW_LEVEL(ANY_CACHE),
       "cache"},
      {"Zen 2 and 3, Linux 6.1, another node", OLD_LEVEL(REM_CCE2), "remote-cache"},
      {"Zen 4, Linux 6.1, a near complex", OLD_LEVEL(REM_CCE1), "remote-cache"},
      {"Zen 4, its own L3", OLD_LEVEL(L3) | NEW_LEVEL(L3), "L3"},
      {"Zen, Linux 6.1, remote DRAM", OLD_LEVEL(REM_RAM1), "remote-RAM"},
      {"Zen, a store that missed L2", PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA), ""},
      {"Sandy Bridge, 0x08", OLD_LEVEL(REM_CCE1) | NEW_LEVEL(L3) | remote, "remote-cache"},
      {"Sandy Bridge, 0x0b", OLD_LEVEL(REM_RAM1) | NEW_LEVEL(L3) | remote, "remote-RAM"},
      {"Skylake, 0x0b", NEW_LEVEL(RAM) | remote, "remote-RAM"},
      {"Skylake, 0x0d", NEW_LEVEL(ANY_CACHE) | remote, "remote-cache"},
      {"Skylake, a store", PERF_MEM_S(LVL, L1) | PERF_MEM_S(LVL, MISS), "L1-miss"},
      {"Intel, 0x00", PERF_MEM_S(LVL, MISS) | PERF_MEM_S(LVLNUM, L3), "L3-miss"},
      {"Intel, 0x0f", OLD_LEVEL(UNC) | NEW_LEVEL(NA), "uncached"},
      {"Neoverse, another chip", PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA) | remote,
       "remote-cache"},
      {"an unknown Arm core, another chip", PERF_MEM_S(LVL, L3) | PERF_MEM_S(LVL, MISS) | remote,
       "remote-cache"},
  }));
  INFO(origin);
  CHECK(level_name(PERF_MEM_S(OP, LOAD) | word) == level);
}

TEST_CASE("SPE's data sources are known on the cores that share Neoverse's") {
  // Neoverse V3, Cortex-X3, X925, A720 and A725, Olympus, and Cobalt 100, in some revision.
  const u64 midr = GENERATE(0x410fd841U, 0x411fd4e0U, 0x410fd851U, 0x410fd811U, 0x410fd871U,
                            0x4e0f0100U, 0x6d0fd490U);
  CHECK(at_spe_core_of(midr) == AT_SPE_CORE_NEOVERSE);
  CHECK(at_spe_core_of(0x410fd8e0) == AT_SPE_CORE_UNKNOWN);  // N3, which no kernel lists
}

TEST_CASE("SPE refuses a threshold that its counter cannot reach") {
  const Machine twelve_bits = neoverse() + Machine{"arm_spe_0/caps/count_size 12"};
  CHECK_NOTHROW(plan(twelve_bits, with_threshold(4095)));
  CHECK_REFUSED(plan(twelve_bits, with_threshold(4096)), "give --min-latency 4095");
  CHECK_NOTHROW(plan(neoverse() + Machine{"arm_spe_0/caps/count_size 16"}, with_threshold(4096)));
}

TEST_CASE("the remedy for a missing SPE names page-table isolation, which sysfs may hide") {
  const HardwareSupport hardware =
      probe({"/proc/cpuinfo CPU implementer : 0x41",
             "/sys/devices/system/cpu/vulnerabilities/meltdown Not affected"});
  CHECK_THAT(hardware_unavailable(Driver::spe, hardware).fix(), contains("kpti=off"));
}

TEST_CASE("physical addresses take the mmap path where a program would not see them") {
  SourceRequest request;
  request.extra.physical_address = true;
  CHECK(plan(skylake(), request).path == Path::bpf);
  request.bpf_sees_physical_addresses = false;
  CHECK(plan(skylake(), request).path == Path::mmap);
  CHECK(plan(zen(4), request).path == Path::bpf);
  request.path = Path::bpf;
  CHECK_REFUSED(plan(skylake(), request), "--path mmap");
}

TEST_CASE("the agent's rings leave room within its 512 MiB, on 192 and on 1,024 CPUs") {
  const std::size_t cpus = GENERATE(192U, 1024U);
  // SPE and page faults have a sideband each.
  const std::size_t of_one_cpu =
      2 * frugal_ring_size(cpus) + notice_ring_size(cpus) + 2 * sideband_ring_size(cpus, true);
  CHECK(cpus * of_one_cpu <= std::size_t{256} << 20);
  CHECK(sideband_ring_size(2, true) == std::size_t{1} << 20);
}

TEST_CASE("a plan for 1,024 CPUs has one event for each SPE unit, on that unit's CPUs") {
  const SourcePlan planned =
      plan(neoverse() +
           Machine{"arm_spe_0/cpumask 0-191", "arm_spe_1/cpumask 192-1023",
                   "/sys/devices/system/cpu/cpu1023/regs/identification/midr_el1 0x410fd841"});
  REQUIRE(planned.events.size() == 2);
  CHECK(planned.events[0].cpus.size() == 192);
  CHECK(planned.events[1].cpus.back() == 1023);
  CHECK(planned.midrs.at(1023) == 0x410fd841);
}

TEST_CASE("SPE forgets the context switches that no data can need") {
  spe::Tasks tasks;
  for (u32 turn = 1; turn <= 100'000; ++turn)
    tasks.add_turn(191, turn * u64{1000}, {turn % 9, turn % 9});
  tasks.forget_turns(191, 99'990'500);
  CHECK(tasks.turns_from(191, 0).size() == 1 + 11);
  CHECK(tasks.turns_from(191, 99'990'500)[0].task.tid == 99'990 % 9);
  CHECK(tasks.turns_from(191, 99'989'500)[0].task.tid == AT_SPE_NOBODY);
}

TEST_CASE("slices allow for the time that it takes to switch 192 CPUs", "[budget][statistical]") {
  // Each CPU runs from the middle of one switching to the middle of the next, on average.
  constexpr std::chrono::microseconds half_of_switching{1000};
  u64 on_since = now();
  u64 on_time = 0;
  u64 weight = 1;
  double weighted_time = 0;
  const auto switch_events = [&](bool on) {
    std::this_thread::sleep_for(half_of_switching);
    if (!on) {
      on_time += now() - on_since;
      weighted_time += static_cast<double>((now() - on_since) * weight);
    }
    on_since = on ? now() : 0;
    std::this_thread::sleep_for(half_of_switching);
  };
  const u64 start = now();
  Budget budget{.share = 0.05};
  Slicer slicer(
      budget, 1000,
      {.switch_events = switch_events,
       .announce = [&](const at_slice& slice) { weight = slice.weight; },
       .hits = [&] { return Hits{(on_time + (on_since != 0 ? now() - on_since : 0)) / 1000}; },
       .target_time = [&] { return now() - start; },
       .standing_cost = [] { return 0.0; },
       .tell_next_hit = {},
       .has_own_clock = true});
  const auto loop = rings::make_epoll_loop();
  slicer.start(*loop, 1, {});
  while (now() < start + 2 * ns_per_second) {
    loop->wait(std::chrono::milliseconds(20));
    slicer.step();
  }
  REQUIRE(slicer.has_paused());
  CHECK(weighted_time / static_cast<double>(now() - start) == Approx(1).margin(0.3));
}

}  // namespace
}  // namespace test
