// One thread counts in a block from make_shared, while another copies the pointer to it.
#include <atomic>
#include <cstdint>
#include <ctime>
#include <memory>
#include <thread>
#include <vector>

#include "../own_cpu.h"

struct Meter {
  std::atomic<long> sent;
};

struct Link {
  std::shared_ptr<Meter> meter;
};

[[gnu::noinline]] void send(const Link& link) { link.meter->sent.fetch_add(1); }

[[gnu::noinline]] void lend(const Link& link) {
  const std::shared_ptr<Meter> borrowed = link.meter;
}

void repeat(void (*work)(const Link&), const Link* link) {
  take_own_cpu(work == lend);
  for (timespec used{}; used.tv_sec == 0 && used.tv_nsec < 250'000'000;) {
    for (int round = 0; round < 50'000; ++round) work(*link);
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  }
}

int main() {
  // The counts are in the 8 bytes before the Meter, which must not start a cache line.
  std::vector<std::shared_ptr<Meter>> meters{std::make_shared<Meter>()};
  while (reinterpret_cast<std::uintptr_t>(meters.back().get()) % 64 == 0)
    meters.push_back(std::make_shared<Meter>());
  alignas(64) const Link link{meters.back()};
  const std::jthread sender(repeat, send, &link);
  const std::jthread lender(repeat, lend, &link);
}
