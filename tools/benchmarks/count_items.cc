// Two threads hash items and count them. The arguments are where they count, how many items each
// has, and after how many it adds to its counter.
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "../../tests/workloads/own_cpu.h"

using Counter = std::atomic<std::uint64_t>;

struct alignas(128) Adjacent {
  Counter left;
  Counter right;
} adjacent;

struct Padded {
  alignas(128) Counter left;
  alignas(128) Counter right;
} padded;

alignas(128) Counter total;

struct alignas(128) Shard {
  Counter total;
};
std::array<Shard, 2> shards;

[[gnu::noinline]] void count_items(Counter& counter, bool second, long items, long batch) {
  take_own_cpu(second);
  std::uint64_t hash = 1;
  for (long done = 0; done < items; done += batch) {
    for (long item = 0; item < batch; ++item) hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 + 1;
    counter.fetch_add(hash & 7, std::memory_order_relaxed);
  }
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const auto count_in = [&](Counter& first, Counter& second) {
    const long items = std::strtol(argv[2], nullptr, 10);
    const long batch = std::strtol(argv[3], nullptr, 10);
    const std::jthread one(count_items, std::ref(first), false, items, batch);
    const std::jthread other(count_items, std::ref(second), true, items, batch);
  };
  const std::string_view where = argv[1];
  if (where == "adjacent") {
    count_in(adjacent.left, adjacent.right);
  } else if (where == "padded") {
    count_in(padded.left, padded.right);
  } else if (where == "total") {
    count_in(total, total);
  } else if (where == "shards") {
    count_in(shards[0].total, shards[1].total);
  } else {
    return 2;
  }
}
