#include <linux/hw_breakpoint.h>

#include "events/event_spec.h"
#include "support/machines.h"

using namespace addrtop;
using namespace test;

namespace {

std::vector<EventSpec> events(const Machine& machine, const std::string& list) {
  return plan(machine, with_events(list)).events;
}

}  // namespace

TEST_CASE("-e encodes names, codes and terms") {
  const auto [text, type, config] = GENERATE(table<std::string, u32, u64>({
      {"Minor-Faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
      {"branch-misses:u", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
      {"LLC-store-misses", PERF_TYPE_HW_CACHE, 0x10102},
      {"dTLB-loads", PERF_TYPE_HW_CACHE, 0x3},
      {"r20d1:pp", PERF_TYPE_RAW, 0x20d1},
      {"cpu/r20d1/", 4, 0x20d1},
      {"cpu/event=0xd1,umask=32,inv,cmask=2/k", 4, 0x28020d1},
      {"cpu/umask=2,mem-loads/", 4, 0x2cd},
      {"cpu/config=0x1234/", 4, 0x1234},
      {"mem-stores", 4, 0x82d0},
      {"uncore_imc_0/cas_count_read/", 14, 0x304},
      {"cas_count_read", 14, 0x304},
  }));
  INFO(text);
  const auto parsed = events(skylake(), text);
  REQUIRE(parsed.size() == 1);
  CHECK(parsed[0].attr.type == type);
  CHECK(parsed[0].attr.config == config);
  CHECK(parsed[0].driver == Driver::generic);
}

TEST_CASE("-e spreads a value over a format's ranges") {
  CHECK(events(zen(3), "cpu/event=0x28f,umask=3/").at(0).attr.config == 0x2'0000'038f);
}

TEST_CASE("an event's own period and name win") {
  SourceRequest request = with_events("cpu/mem-loads,period=7,name=slow/pp, cs/freq=5/ faults:u");
  request.period = 100;
  const auto parsed = plan(skylake(), request).events;
  REQUIRE(parsed.size() == 3);
  CHECK(parsed[0].name == "slow");
  CHECK(parsed[0].attr.sample_period == 7);
  CHECK(parsed[1].attr.freq == 1);
  CHECK(parsed[1].attr.sample_freq == 5);
  CHECK(parsed[2].name == "faults:u");
  CHECK(parsed[2].attr.sample_period == 100);
}

TEST_CASE("only :P lets the precision fall") {
  const auto precision = [](const Machine& machine, const std::string& text) {
    const EventSpec event = events(machine, text).back();
    return std::pair<int, int>(static_cast<int>(event.attr.precise_ip), event.least_precision);
  };
  CHECK(precision(skylake(), "cycles:pp") == std::pair(2, 2));
  CHECK(precision(skylake(), "cycles:P") == std::pair(3, 0));
  CHECK(precision(skylake(), "cs:P") == std::pair(0, 0));
  CHECK(precision(skylake(), "mem-loads:P") == std::pair(3, 1));
  CHECK(precision(westmere(), "mem-loads:P") == std::pair(2, 1));
  CHECK(precision(sapphire_rapids(), "mem-loads:P") == std::pair(2, 1));
}

TEST_CASE("groups share modifiers, and split by kind of core") {
  const auto parsed = events(alder_lake(), "cs,{cycles,instructions:p}:u");
  REQUIRE(parsed.size() == 5);
  CHECK(parsed[1].name == "cpu_core/cycles/u");
  CHECK(parsed[1].attr.config == u64{4} << 32);
  CHECK(parsed[2].leader == 1U);
  CHECK_FALSE(parsed[3].leader);
  CHECK(parsed[4].leader == 3U);
  CHECK(parsed[4].cpus == std::vector<u32>{4, 5});
  CHECK(parsed[4].attr.config == (u64{10} << 32 | PERF_COUNT_HW_INSTRUCTIONS));
  CHECK(parsed[4].attr.exclude_kernel == 1);
  CHECK(events(alder_lake(), "cpu_atom/cycles/").at(0).attr.config == u64{10} << 32);
  CHECK(events(alder_lake(), "r3c").at(0).attr.type == 10);
}

TEST_CASE("a load event gets one aux leader") {
  const std::string text = GENERATE("mem-loads:ppu", "r1cd:ppu", "mem-loads/ldlat=50/ppu",
                                    "{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=50/}:Pu");
  const SourcePlan planned = plan(sapphire_rapids(), with_events(text));
  REQUIRE(planned.events.size() == 2);
  CHECK(planned.latency_unit == LatencyUnit::cycles);
  CHECK(planned.events[0].role == EventRole::leader);
  CHECK(planned.events[0].attr.exclude_kernel == 1);
  CHECK(planned.events[0].attr.precise_ip == 0);
  CHECK(planned.events[1].leader == 0U);
  CHECK(planned.events[1].driver == Driver::pebs);
}

TEST_CASE("-e says what is wrong") {
  for (const auto& mistake : std::vector<std::pair<std::string, std::string>>{
           {" ", "names no event"},
           {"page-fault", "the nearest is 'page-faults'"},
           {":u", "unknown event"},
           {"cycles:x", "unknown modifier"},
           {"cpu/event=1/x", "unknown modifier"},
           {"{cs}u", "unknown modifier"},
           {"cycles:pppp", "more precise than ppp"},
           {"cpu/event=1", "lacks its last /"},
           {"{cs,faults", "lacks its }"},
           {"{cs,{faults}}", "inside a group"},
           {"{}", "empty group"},
           {"cs}", "stray brace"},
           {"gpu/event=1/", "choose from: cpu"},
           {"cpu/evnt=1/", "cmask event inv ldlat umask"},
           {"cpu/event=256/", "at most 255"},
           {"cpu/event=ff/", "needs a number"},
           {"cpu/event=1,period=0/", "above 0"},
           {"cpu/config3=1/", "sets config3"},
           {"ibs_op//", "missing hardware"},
           {"mem:", "names nothing"}}) {
    INFO(mistake.first);
    CHECK_REFUSED(events(skylake(), mistake.first), mistake.second);
  }
  CHECK_REFUSED(events(neoverse(), "arm_spe/inv_event_filter=8/"), "sets config3");
  CHECK_REFUSED(events(virtual_machine(), "mem-loads:pp"), "missing hardware");
  SourceRequest request = with_threshold(100);
  request.events = {"mem-stores:pp"};
  CHECK_REFUSED(plan(skylake(), request), "needs latencies");
}

TEST_CASE("a list of events has a limit on its length") {
  std::string longest = "cs";
  longest.resize(131'072, ',');
  CHECK(events({}, longest).size() == 1);
  CHECK_REFUSED(events({}, longest + ','), "longer than 128");
}

TEST_CASE("mem: is a watch") {
  const auto parsed = events({}, "mem:0x1000/8:w:u,mem:counter,cs");
  REQUIRE(parsed.size() == 3);
  CHECK(parsed[0].attr.bp_addr == 0x1000);
  CHECK(parsed[0].attr.bp_len == 8);
  CHECK(parsed[0].attr.bp_type == HW_BREAKPOINT_W);
  CHECK(parsed[0].attr.exclude_kernel == 1);
  CHECK(parsed[1].watch.value().symbol == "counter");
}

TEST_CASE("--watch takes an address or a symbol") {
  const Watch member = parse_watch("ns::table+0x10/4:w");
  CHECK(member.symbol == "ns::table");
  CHECK(member.offset == 16);
  CHECK(member.length == 4U);
  CHECK(member.writes_only);
  CHECK(parse_watch("ns::w").symbol == "ns::w");
  CHECK(parse_watch("0x601040:rw").offset == 0x601040);
  CHECK_REFUSED(parse_watch("x:r"), "reads alone");
  CHECK_REFUSED(parse_watch("x/3"), "1, 2, 4 or 8");
  CHECK_REFUSED(parse_watch("7f00"), "starts with 0x");
  perf_event_attr attr{};
  CHECK_REFUSED(aim_breakpoint(attr, parse_watch("0x1004/8"), 0, 0), "0x1004/4 or 0x1000/8");
}
