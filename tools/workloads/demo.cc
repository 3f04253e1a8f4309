// A toy server with two common mistakes. Its threads count bytes in one cache line of the heap, and
// after each request it hands its scratch memory back to the kernel, so every request pays for the
// same few pages again. The table, the index and the snapshot are honest work, for contrast.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <span>
#include <thread>

using Counter = std::atomic<std::uint64_t>;

struct Meter {
  Counter sent;
#ifdef PADDED
  alignas(128)  // the fix
#endif
      Counter received;
};

std::array<std::uint32_t, 1 << 20> table;

[[gnu::noinline]] std::uint32_t look_up(std::uint32_t key) {
  return table[key % table.size()] + table[(key >> 12) % table.size()];
}

constexpr int packets = 30'000'000;

[[gnu::noinline]] void sender(Meter& meter) {
  std::uint32_t key = 1;
  for (int packet = 0; packet < packets; ++packet) {
    if (packet % 32 == 0) key = key * 2654435761U + 1 + look_up(key);
    meter.sent.fetch_add(key % 1500, std::memory_order_relaxed);
  }
}

[[gnu::noinline]] void receiver(Meter& meter) {
  std::uint32_t key = 2;
  for (int packet = 0; packet < packets; ++packet) {
    if (packet % 32 == 0) key = key * 2654435761U + 1 + look_up(key);
    meter.received.fetch_add(key % 1500, std::memory_order_relaxed);
  }
}

namespace {

const auto page_size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));

std::span<char> map_pages(std::size_t count) {
  const std::size_t size = count * page_size;
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    std::perror("demo: mmap");
    ::_exit(1);
  }
  return {static_cast<char*>(start), size};
}

void write_each_page(std::span<char> memory) {
  for (std::size_t offset = 0; offset < memory.size(); offset += page_size) {
    static_cast<volatile char&>(memory[offset]) = 1;
  }
}

// While a forked child holds the old pages, each write copies one.
void update_during_snapshot(std::span<char> index) {
  const pid_t snapshot = ::fork();
  if (snapshot == 0) {
    ::usleep(100'000);
    ::_exit(0);
  }
  write_each_page(index);
  ::waitpid(snapshot, nullptr, 0);
}

void count_traffic() {
  std::ranges::generate(table, std::mt19937(std::random_device{}()));
  // The block is aligned to 16 bytes, so both counters lie in one line.
  const auto meter = std::make_unique<Meter>();
  const std::jthread one(sender, std::ref(*meter));
  const std::jthread other(receiver, std::ref(*meter));
}

}  // namespace

int main() {
  count_traffic();

  const std::span<char> index = map_pages(4096);
  const std::span<char> scratch = map_pages(16);
  std::printf("demo: the scratch buffer is at %p\n", static_cast<void*>(scratch.data()));
  write_each_page(index);

  std::mt19937 random(std::random_device{}());
  std::geometric_distribution<std::size_t> further_pages(0.5);
  for (int request = 0; request < 50'000; ++request) {
    const std::size_t size = std::min((1 + further_pages(random)) * page_size, scratch.size());
    write_each_page(scratch.first(size));
    ::madvise(scratch.data(), size, MADV_DONTNEED);
  }
  update_during_snapshot(index);
}
