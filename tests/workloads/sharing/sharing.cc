// Two workers that share memory in the way that the argument names. It prints the truth, as lines
// of a name and a number.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <ctime>
#include <functional>
#include <string_view>
#include <thread>

#include "../own_cpu.h"

using Counter = std::atomic<unsigned long>;

struct alignas(64) Stats {
  Counter hits;
  Counter misses;
} stats;

struct PaddedStats {
  alignas(128) Counter hits;
  alignas(128) Counter misses;
} padded_stats;

// Both workers read it, and nobody writes it. It fills a pair of lines, as Intel CPUs fetch them.
alignas(128) volatile unsigned long decoy[16];

namespace {

void tell(const char* name, unsigned long value) {
  std::printf("%s %lu\n", name, value);
  static_cast<void>(std::fflush(stdout));
}

void tell(const char* name, const volatile void* address) {
  tell(name, reinterpret_cast<unsigned long>(address));
}

long thread_milliseconds() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

}  // namespace

[[gnu::noinline]] void worker(Counter& counter) {
  tell("tid", static_cast<unsigned long>(::gettid()));
  for (const long start = thread_milliseconds(); thread_milliseconds() < start + 250;) {
    for (int i = 0; i < 50'000; ++i) counter.fetch_add(1, std::memory_order_relaxed);  // the write
    for (unsigned i = 0; i < 20'000; ++i) static_cast<void>(+decoy[i % 8]);
  }
}

namespace {

void work_on_cpu(Counter& counter, bool second) {
  take_own_cpu(second);
  worker(counter);
}

void in_threads(Counter& first, Counter& second, bool apart = true) {
  tell("first", &first);
  const std::jthread one(work_on_cpu, std::ref(first), false);
  const std::jthread other(work_on_cpu, std::ref(second), apart);
}

void in_processes(Counter& parents, Counter& childs) {
  tell("first", &parents);
  tell("second", &childs);
  const pid_t child = ::fork();
  work_on_cpu(child == 0 ? childs : parents, child == 0);
  if (child == 0) ::_exit(0);
  ::waitpid(child, nullptr, 0);
}

Counter* map_counters(std::size_t bytes, int flags, int fd, off_t offset) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, offset);
  if (start == MAP_FAILED) ::_exit(1);
  return static_cast<Counter*>(start);
}

// The second page of one file, through two mappings that begin at different offsets.
void through_memfd() {
  const long page = ::sysconf(_SC_PAGESIZE);
  const auto bytes = static_cast<std::size_t>(page);
  const int fd = ::memfd_create("counter", 0);
  if (::ftruncate(fd, 2 * page) != 0) ::_exit(1);
  in_processes(map_counters(2 * bytes, MAP_SHARED, fd, 0)[bytes / sizeof(Counter)],
               *map_counters(bytes, MAP_SHARED, fd, page));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view kind = argc > 1 ? argv[1] : "";
  if (kind == "false") {
    in_threads(stats.hits, stats.misses);
  } else if (kind == "one-cpu") {
    in_threads(stats.hits, stats.misses, false);
  } else if (kind == "padded") {
    in_threads(padded_stats.hits, padded_stats.misses);
  } else if (kind == "true") {
    in_threads(stats.hits, stats.hits);
  } else if (kind == "memfd") {
    through_memfd();
  } else if (kind == "anonymous") {
    Counter* counters = map_counters(64, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    in_processes(counters[0], counters[1]);
  } else if (kind == "forked") {
    in_processes(stats.hits, stats.misses);
  } else if (kind == "handed-on") {
    tell("first", &stats);
    worker(stats.hits);
    std::thread(worker, std::ref(stats.misses)).join();
  } else {
    return 2;
  }
}
