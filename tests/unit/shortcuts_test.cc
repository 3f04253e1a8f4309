// When page faults take a shortcut past the whole pipeline.
#include "capture/bpf/shortcuts.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "capture/bpf/bpf_object.h"
#include "filter/filter.h"
#include "model/clock.h"
#include "model/grouping.h"
#include "support/catch.h"
#include "system/system_files.h"

using namespace addrtop;

namespace {

at_settings settings_for_faults(const std::string& filter, const Fields& keys) {
  at_settings settings{};
  settings.event_count = settings.knows_traits = 1;
  settings.known_traits = AT_IS_FAULT;
  FilterRequest request;
  if (!filter.empty()) request.expression = filter;
  settings.filter = Filter(request, {}).kernel_part();
  settings.aggregate = settings.defers_clock = keys.empty() ? 0 : 1;
  if (!keys.empty()) settings.grouping = Grouping{.keys = keys}.table_settings(64);
  return settings;
}

std::string shortcuts_under(at_settings settings) {
  choose_shortcuts(settings);
  return std::string(settings.filters_early != 0 ? "filter" : "") +
         (settings.counts_early != 0 ? "count" : "") + (settings.sends_early != 0 ? "send" : "");
}

// Calls `fault` with a page that is missing, `times` over, under the programs of `object`. Returns
// the kernel's count of faults.
u64 fault_under(const BpfObject& object, u64 times, const std::function<void(u64, char*)>& fault) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_PAGE_FAULTS;
  attr.sample_period = attr.disabled = 1;
  attr.sample_type = PERF_SAMPLE_ADDR;
  const auto event = rings::checked_fd(
      static_cast<int>(::syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0)), "perf_event_open");
  REQUIRE(::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, object.program_fd(Program::event)) == 0);
  void* page = ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(page != MAP_FAILED);
  object.control().armed = 1;
  ::ioctl(event.get(), PERF_EVENT_IOC_ENABLE, 0);
  for (u64 turn = 0; turn < times; ++turn) {
    fault(turn, static_cast<char*>(page));
    ::madvise(page, 1, MADV_DONTNEED);
  }
  ::ioctl(event.get(), PERF_EVENT_IOC_DISABLE, 0);
  ::munmap(page, 1);
  u64 count = 0;
  REQUIRE(::read(event.get(), &count, sizeof count) == sizeof count);
  return count;
}

void read_byte(u64 offset, char* page) {
  [[maybe_unused]] const char byte = static_cast<volatile char*>(page)[offset % 4096];
}

}  // namespace

TEST_CASE("A shortcut is chosen where it can end a hit, and knows all that the run asks") {
  const Fields by_page{Field::pid, Field::page};
  CHECK(shortcuts_under(settings_for_faults("", {})) == "send");
  CHECK(shortcuts_under(settings_for_faults("", by_page)) == "count");
  CHECK(shortcuts_under(settings_for_faults("addr > 5", {})) == "filtersend");
  CHECK(shortcuts_under(settings_for_faults("addr > 5", by_page)) == "filtercount");
  CHECK(shortcuts_under(settings_for_faults("addr > 5 && pid == 1", by_page)) == "filter");
  CHECK(shortcuts_under(settings_for_faults("addr > 5 || pid == 1", {})) == "filtersend");
  CHECK(shortcuts_under(settings_for_faults("comm == a", by_page)).empty());
  for (const Field key : {Field::ip, Field::cpu, Field::cgroup, Field::comm, Field::mapping})
    CHECK(shortcuts_under(settings_for_faults("", {key})).empty());

  at_settings settings = settings_for_faults("addr > 5", by_page);
  SECTION("under a budget") { settings.is_sliced = 1; }
  SECTION("with the sizes of pages") { settings.want = AT_WANT_PAGE_SIZE; }
  SECTION("for another event") { settings.known_traits = 0; }
  CHECK(shortcuts_under(settings).empty());
}

TEST_CASE("Most faults on a hot page take a shortcut, and each is counted once", "[live][arm64]") {
  NEEDS_ROOT();
  const bool drops = GENERATE(false, true);
  CAPTURE(drops);
  at_settings settings = settings_for_faults(drops ? "addr == 1" : "", {Field::page});
  // No shortcut counts near an interval's end.
  settings.grouping.interval = u64{1} << 62;
  choose_shortcuts(settings);
  const BpfObject object(settings, std::array{Program::event}, online_cpus(), cpu_number_limit(),
                         {.first = std::size_t{1} << 20});
  const u64 faults = fault_under(object, 5000, read_byte);

  u64 counted = 0;
  u64 dropped = 0;
  for (const at_shortcut_lane& lane : object.shortcut_lanes()) {
    counted += lane.kept;
    dropped += lane.dropped;
  }
  u64 in_pipeline = 0;
  for (const at_cpu& lane : object.lanes()) in_pipeline += lane.counters.seen;
  CHECK(counted + dropped + in_pipeline == faults);
  CHECK(dropped == (drops ? faults : 0));
  u64 in_rows = 0;
  for (const at_set& set : object.tables()) {
    for (const at_slot& slot : set.ways) in_rows += slot.count;
  }
  CHECK(in_rows <= faults);
  CHECK((drops || (counted > faults / 2 && in_rows >= 5000)));
}

TEST_CASE("A fault that takes the shortcut into a bundle keeps its own fields", "[live][arm64]") {
  NEEDS_ROOT();
  at_settings settings = settings_for_faults("", {});
  settings.want = AT_WANT_CGROUP;
  choose_shortcuts(settings);
  BpfObject object(settings, std::array{Program::event}, online_cpus(), cpu_number_limit(),
                   {.first = std::size_t{1} << 20});
  constexpr u64 turns = 2000;
  const auto is_in_kernel = [](u64 turn) { return turn % 100 >= 90; };
  u64 page = 0;
  std::vector<u64> times(turns + 1, ~u64{0});
  const u64 faults = fault_under(object, turns, [&](u64 turn, char* start) {
    page = reinterpret_cast<u64>(start);
    times[turn] = now();
    if (!is_in_kernel(turn)) return read_byte(turn, start);
    // From glibc 2.41 on, getrandom() itself may not enter the kernel.
    ::syscall(SYS_getrandom, start + turn, 1, 0);
  });

  struct Collector final : Sink {
    void on_samples(SampleBatch batch) override {
      for (const Sample* sample : batch) all.push_back(*sample);
    }
    std::vector<Sample> all;
  } samples;
  RingReader reader;
  for (LaneRing& ring : object.rings().lanes()) ring.drain(reader, samples);
  CHECK(samples.all.size() == faults);
  std::erase_if(samples.all, [page](const Sample& sample) { return sample.addr - page >= turns; });
  std::ranges::sort(samples.all, {}, &Sample::time);
  REQUIRE(samples.all.size() == turns);
  for (u64 turn = 0; turn < turns; ++turn) {
    const Sample& sample = samples.all[turn];
    CAPTURE(turn);
    REQUIRE(sample.addr == page + turn);
    REQUIRE((sample.time >= times[turn] && sample.time <= times[turn + 1]));
    REQUIRE(has(sample, AT_IN_KERNEL) == is_in_kernel(turn));
    REQUIRE(is_kernel_address(sample.ip) == is_in_kernel(turn));
    REQUIRE(has(sample, AT_HAS_CGROUP));
  }
  u64 by_shortcut = 0;
  for (const at_shortcut_lane& lane : object.shortcut_lanes()) by_shortcut += lane.kept;
  CHECK(by_shortcut > turns / 2);
}
