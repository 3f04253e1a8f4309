// Two threads count in two members of one Item, which a test declares in item.h.
#include <cstdio>
#include <ctime>
#include <thread>

#include "item.h"
#include "own_cpu.h"

alignas(128) Item item;

[[gnu::noinline]] void send() { item.sent.fetch_add(1); }
[[gnu::noinline]] void receive() { item.received.fetch_add(1); }

void repeat(void (*count)()) {
  take_own_cpu(count == receive);
  for (timespec used{}; used.tv_sec == 0 && used.tv_nsec < 250'000'000;) {
    for (int round = 0; round < 50'000; ++round) count();
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  }
}

int main() {
  std::printf("%zu\n", sizeof item);
  const std::jthread sender(repeat, send);
  const std::jthread receiver(repeat, receive);
}
