// Works in one phase until SIGUSR1 moves it to the next. The argument is its thread's name.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <thread>

#include "../own_cpu.h"

using Counter = std::atomic<unsigned long>;

alignas(64) Counter morning_count;

struct alignas(64) Pair {
  Counter left;
  Counter right;
} evening_pair;

namespace {

std::atomic<int> phase = 0;

void tell(const char* text) {
  std::puts(text);
  static_cast<void>(std::fflush(stdout));
}

}  // namespace

[[gnu::noinline]] void count_up(Counter& counter, int during) {
  while (phase == during) {
    for (int i = 0; i < 10'000; ++i) counter.fetch_add(1, std::memory_order_relaxed);
  }
}

[[gnu::noinline]] void touch_fresh_page() {
  const auto size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  void* page = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  while (page != MAP_FAILED) {
    *static_cast<volatile char*>(page) = 1;
    ::madvise(page, size, MADV_DONTNEED);
    ::usleep(200);
  }
}

int main(int argc, char** argv) {
  if (argc > 1) ::prctl(PR_SET_NAME, argv[1]);
  static_cast<void>(std::signal(SIGUSR1, [](int) { ++phase; }));
  tell("morning");
  count_up(morning_count, 0);
  tell("evening");
  std::thread other([] {
    take_own_cpu(true);
    count_up(evening_pair.right, 1);
  });
  take_own_cpu(false);
  count_up(evening_pair.left, 1);
  other.join();
  touch_fresh_page();
}
