// read_cost [EVENTS]: prints the nanoseconds that an event set's read takes, and those of a bare
// read() of a like group of 1 to 4 software events (3). Each is a median of interleaved rounds.
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <addrtop/addrtop.hpp>
#include <algorithm>
#include <array>
#include <cstdio>
#include <system_error>
#include <thread>

namespace {

struct SoftwareEvent {
  const char* name;
  std::uint64_t config;
};

constexpr std::array<SoftwareEvent, 4> events{{{"page-faults:u", PERF_COUNT_SW_PAGE_FAULTS},
                                               {"task-clock:u", PERF_COUNT_SW_TASK_CLOCK},
                                               {"minor-faults:u", PERF_COUNT_SW_PAGE_FAULTS_MIN},
                                               {"major-faults:u", PERF_COUNT_SW_PAGE_FAULTS_MAJ}}};

int open_bare_group(std::span<const SoftwareEvent> members) {
  int leader = -1;
  for (const SoftwareEvent& member : members) {
    perf_event_attr attr{};
    attr.size = sizeof attr;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = member.config;
    attr.disabled = leader < 0;
    attr.exclude_kernel = attr.exclude_hv = 1;
    attr.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    const long fd = ::syscall(SYS_perf_event_open, &attr, 0, -1, leader, 0);
    if (fd < 0) throw std::system_error(errno, std::generic_category(), "perf_event_open");
    if (leader < 0) leader = static_cast<int>(fd);
  }
  ::ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
  return leader;
}

template <typename Read>
double time_one_round(const Read& read) {
  constexpr int reads = 200;
  const auto start = addrtop::real_time();
  for (int i = 0; i < reads; ++i) read();
  return static_cast<double>((addrtop::real_time() - start).count()) / reads;
}

double median_of(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void compare(std::span<const SoftwareEvent> members) {
  addrtop::EventSet set;
  for (const SoftwareEvent& member : members) set.add(member.name);
  set.start();
  const int bare = open_bare_group(members);

  std::array<addrtop::Count, events.size()> counts;
  std::array<std::uint64_t, 3 + events.size()> words{};
  std::vector<double> of_set;
  std::vector<double> of_bare;
  for (int round = 0; round < 1001; ++round) {
    of_set.push_back(time_one_round([&] { set.read(counts); }));
    of_bare.push_back(time_one_round([&] {
      if (::read(bare, words.data(), sizeof words) <= 0) throw std::runtime_error("read failed");
    }));
  }
  std::printf("%.1f %.1f\n", median_of(of_set), median_of(of_bare));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::size_t size = argc > 1 ? std::stoul(argv[1]) : 3;
    if (size < 1 || size > events.size()) throw std::out_of_range("give 1 to 4 events");
    // Until a program has had a second thread, the C library's locks cost nothing.
    std::thread([] {}).join();
    compare(std::span(events).first(size));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "read_cost: %s\n", error.what());
    return 1;
  }
}
