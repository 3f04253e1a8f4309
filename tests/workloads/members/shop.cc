// Writes members of objects on the heap. Every round of `orders` takes 30 faults on a tier and 10
// on a price, and `pairs` takes 50 on each in one function. `meter` shares a line falsely until its
// input ends.
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <memory>
#include <string_view>
#include <thread>

namespace shop {

struct Customer {
  long id;
  long tier;
};

struct Order {
  long price;
  char note[0x140];
  Customer customer;  // its tier is at 0x150
};

}  // namespace shop

struct alignas(64) Meter {
  std::atomic<long> sent;
  std::atomic<long> received;
};

shop::Order standing_order;
std::atomic<bool> is_closing;

extern "C" {

[[gnu::noinline]] void set_price(shop::Order* order, long price) { order->price = price; }
[[gnu::noinline]] void set_tier(shop::Order* order, long tier) { order->customer.tier = tier; }
[[gnu::noinline]] void set_both(shop::Order* one, shop::Order* other) {
  one->price = 1;
  other->customer.tier = 2;
}
[[gnu::noinline]] void count_sent(Meter* meter) {
  meter->sent.fetch_add(1, std::memory_order_relaxed);
}
[[gnu::noinline]] void count_received(Meter* meter) {
  meter->received.fetch_add(1, std::memory_order_relaxed);
}
}

namespace {

bool read_line() {
  char letter = 0;
  return ::read(STDIN_FILENO, &letter, 1) == 1;
}

shop::Order* fresh_order() {
  return static_cast<shop::Order*>(::mmap(nullptr, sizeof(shop::Order), PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void take_orders() {
  for (long order = 0; order < 30; ++order) set_tier(fresh_order(), order);
  for (long order = 0; order < 10; ++order) set_price(fresh_order(), order);
  set_price(&standing_order, ::getpid());
}

void run_meter() {
  const auto meter = std::make_shared<Meter>();
  const auto count_with = [&meter](void (*count)(Meter*)) {
    return std::jthread([count, meter] {
      while (!is_closing.load(std::memory_order_relaxed)) count(meter.get());
    });
  };
  const std::jthread sender = count_with(count_sent);
  const std::jthread receiver = count_with(count_received);
  ::dprintf(STDERR_FILENO, "done 0\n");
  while (read_line()) continue;
  is_closing = true;
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view job = count > 1 ? arguments[1] : "";
  if (job == "meter") {
    run_meter();
  } else if (job == "pairs") {
    for (int pair = 0; pair < 50; ++pair) set_both(fresh_order(), fresh_order());
  } else if (job == "orders") {
    for (int round = 0; ::dprintf(STDERR_FILENO, "done %d\n", round) > 0 && read_line(); ++round)
      take_orders();
  } else {
    take_orders();
  }
}
