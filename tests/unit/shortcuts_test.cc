// When page faults take a shortcut past the whole pipeline.
#include "capture/bpf/shortcuts.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "capture/bpf/bpf_object.h"
#include "filter/filter.h"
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
         (settings.counts_early != 0 ? "count" : "");
}

// Faults on one page under the programs of `object`, and returns the kernel's count of faults.
u64 fault_under(const BpfObject& object, u64 times) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_PAGE_FAULTS;
  attr.sample_period = attr.disabled = 1;
  attr.sample_type = PERF_SAMPLE_ADDR;
  const auto event = rings::checked_fd(
      static_cast<int>(::syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0)), "perf_event_open");
  REQUIRE(::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, object.program_fd(Program::event)) == 0);
  void* page = ::mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(page != MAP_FAILED);
  object.control().armed = 1;
  ::ioctl(event.get(), PERF_EVENT_IOC_ENABLE, 0);
  for (u64 turn = 0; turn < times; ++turn) {
    [[maybe_unused]] const char byte = *static_cast<volatile char*>(page);
    ::madvise(page, 1, MADV_DONTNEED);
  }
  ::ioctl(event.get(), PERF_EVENT_IOC_DISABLE, 0);
  ::munmap(page, 1);
  u64 count = 0;
  REQUIRE(::read(event.get(), &count, sizeof count) == sizeof count);
  return count;
}

}  // namespace

TEST_CASE("A shortcut is chosen where it can end a hit, and knows all that the run asks") {
  const Fields by_page{Field::pid, Field::page};
  CHECK(shortcuts_under(settings_for_faults("", {})).empty());
  CHECK(shortcuts_under(settings_for_faults("", by_page)) == "count");
  CHECK(shortcuts_under(settings_for_faults("addr > 5", {})) == "filter");
  CHECK(shortcuts_under(settings_for_faults("addr > 5", by_page)) == "filtercount");
  CHECK(shortcuts_under(settings_for_faults("addr > 5 && pid == 1", by_page)) == "filter");
  CHECK(shortcuts_under(settings_for_faults("addr > 5 || pid == 1", {})).empty());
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
  const u64 faults = fault_under(object, 5000);

  u64 counted = 0;
  u64 dropped = 0;
  for (const at_shortcut_lane& lane : object.shortcut_lanes()) {
    counted += lane.counted;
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
