// Our attrs against those that perf opened on real hardware.
#include <unistd.h>

#include <cstring>

#include "support/addrtop.h"
#include "support/machines.h"

using namespace addrtop;
using namespace test;

namespace {

perf_event_attr stored_attr(const std::string& name, u64 index) {
  const std::string bytes = read_file(capture(name + ".perf.data"));
  struct {
    u64 magic, size, entry_size, attrs_offset;
  } header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  perf_event_attr attr{};
  std::memcpy(&attr, &bytes.at(header.attrs_offset + index * header.entry_size),
              PERF_ATTR_SIZE_VER1);
  return attr;
}

std::vector<u64> selection(const perf_event_attr& attr) {
  return {attr.type,       attr.config,        attr.config1,
          attr.config2,    attr.exclude_user,  attr.exclude_kernel,
          attr.exclude_hv, attr.exclude_guest, attr.exclude_host};
}

void check_same_event(const perf_event_attr& ours, const perf_event_attr& stored) {
  constexpr u64 memory = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_TYPE;
  CHECK(selection(ours) == selection(stored));
  CHECK((ours.sample_type & memory) == (stored.sample_type & memory));
}

// libpfm4 reads its environment once, so this runs the current test again in a new process.
bool runs_on_table(const std::string& table) {
  if (!runs_if(describe_host().arch == "x86_64", "libpfm4 has Intel's tables only on x86"))
    return false;
  if (::secure_getenv("LIBPFM_FORCE_PMU") != nullptr) return true;
  succeed({"env", "LIBPFM_FORCE_PMU=" + table, "/proc/" + std::to_string(::getpid()) + "/exe",
           Catch::getResultCapture().getCurrentTestName()});
  return false;
}

}  // namespace

TEST_CASE("our Broadwell events are those of the real capture") {
  NEEDS_CAPTURES();
  // The file names ldlat=30 but stores 31, which is 30 ORed with sysfs's 3.
  const auto named = plan(broadwell(), with_events("cpu/mem-loads,ldlat=31/Pu,cpu/mem-stores/Pu"));
  const auto chosen = plan(broadwell(), {}, "(latency > 31 || op == store) && !kernel");
  const auto slow = plan(broadwell(), with_threshold(32), "!kernel");
  const perf_event_attr loads = stored_attr("pebs-mem-broadwell", 0);
  const perf_event_attr stores = stored_attr("pebs-mem-broadwell", 1);
  check_same_event(named.events.at(0).attr, loads);
  check_same_event(named.events.at(1).attr, stores);
  CHECK(named.events[0].attr.precise_ip == loads.precise_ip);
  check_same_event(slow.events.at(0).attr, loads);
  check_same_event(chosen.events.at(1).attr, stores);
}

TEST_CASE("our Skylake event is that of the real capture") {
  NEEDS_CAPTURES();
  const perf_event_attr stored = stored_attr("pebs-loadlat-skylake-server", 0);
  const perf_event_attr chosen = plan(skylake(), with_threshold(65)).events.at(0).attr;
  check_same_event(chosen, stored);
  CHECK(chosen.precise_ip == stored.precise_ip);

  if (!runs_on_table("skx")) return;
  const std::string name = "MEM_TRANS_RETIRED.LOAD_LATENCY:ldlat=64:precise=2:mh:mg:pinned";
  const EventSpec named = plan(skylake(), with_events(name)).events.at(0);
  check_same_event(named.attr, stored);
  CHECK(named.attr.precise_ip == stored.precise_ip);
  CHECK(named.attr.pinned == stored.pinned);
  CHECK(named.driver == Driver::pebs);
}

TEST_CASE("libpfm4's names follow the kernel's rules on Sapphire Rapids") {
  if (!runs_on_table("spr")) return;
  const auto events =
      plan(sapphire_rapids(), with_events("MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=9:ppu,"
                                          "mem_trans_retired.store_sample:pp"))
          .events;
  REQUIRE(events.size() == 3);
  CHECK(events[0].role == EventRole::leader);
  CHECK(events[1].attr.config1 == 9);
  CHECK(events[1].attr.exclude_kernel == 1);
  CHECK(events[2].attr.config == 0x2cd);
  CHECK(events[2].has_latency);
  CHECK_REFUSED(plan(sapphire_rapids(), with_events("MEM_TRANS_RETIRED:NOTHING")),
                "addrtop list MEM_TRANS_RETIRED");
}
