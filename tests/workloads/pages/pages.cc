// Uses memory in the ways that reports give advice on, and in like ways that need none.
//
//   pages PATTERN MIB COUNT [VARIANT]
//
// It prints "ready ADDRESS" once its block is there, and "took NS" at the end. With a COUNT of 0 it
// works until its standard input ends.
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

using Word = std::uint64_t;

constexpr std::size_t mib = std::size_t{1} << 20;
constexpr std::size_t huge_page = 2 * mib;

volatile Word result;

Word* map_block(std::size_t bytes, int flags, int advice) {
  const std::size_t slack = (flags & MAP_POPULATE) != 0 ? 0 : huge_page;
  void* area = ::mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (area == MAP_FAILED) std::abort();
  const auto start = reinterpret_cast<std::uintptr_t>(area);
  auto* block = reinterpret_cast<Word*>(slack != 0 ? (start + slack - 1) & -slack : start);
  ::madvise(block, bytes, advice);
  return block;
}

[[gnu::noinline]] void fill_block(Word* block, std::size_t bytes) {
  constexpr std::size_t stride = 4096 / sizeof(Word);
  for (std::size_t i = 0; i < bytes / sizeof(Word); i += stride) block[i] = i;
}

// Each load depends on the one before, as in a hash table with chains.
[[gnu::noinline]] void read_at_random(const Word* block, std::size_t bytes) {
  const std::size_t mask = bytes / sizeof(Word) - 1;
  Word state = result;
  for (int i = 0; i < 100'000; ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;
    state += block[state >> 24 & mask];
  }
  result = state;
}

[[gnu::noinline]] void read_in_order(const Word* block, std::size_t bytes) {
  Word sum = 0;
  for (std::size_t i = 0; i < bytes / sizeof(Word); i += 8) sum += block[i];
  result = sum;
}

// An emulator takes interrupts only at jumps, where no address is known, and within a long run of
// instructions such as these 2,048 loads.
[[gnu::noinline]] void read_without_jumps(const Word* block, std::size_t bytes) {
  constexpr std::size_t words = 2048;
  Word state = result;
  for (int i = 0; i < 100; ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;
    const volatile Word* part = block + (state >> 24) % (bytes / sizeof(Word) - words);
#pragma GCC unroll 2048
    for (std::size_t word = 0; word < words; ++word) static_cast<void>(part[word]);
  }
  result = state;
}

void move_to_cpu(std::size_t cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (::sched_setaffinity(0, sizeof set, &set) != 0) std::abort();
}

template <typename Work>
void repeat(const void* block, Word count, const Work& work) {
  std::printf("ready %p\n", block);
  static_cast<void>(std::fflush(stdout));
  const auto start = std::chrono::steady_clock::now();
  pollfd input{STDIN_FILENO, POLLIN, 0};
  for (Word done = 0; count != 0 ? done < count : ::poll(&input, 1, 0) == 0; ++done) work();
  const std::chrono::nanoseconds took = std::chrono::steady_clock::now() - start;
  std::printf("took %lld\n", static_cast<long long>(took.count()));
}

// A buffer is filled again and again. It is a new one each time, unless it is to be kept.
void refill(std::size_t bytes, Word count, std::string_view variant) {
  Word* kept = variant == "keep" ? map_block(bytes, 0, MADV_NOHUGEPAGE) : nullptr;
  repeat(kept, count, [&] {
    const int flags = variant == "populate" ? MAP_POPULATE : 0;
    Word* block = kept != nullptr ? kept : map_block(bytes, flags, MADV_NOHUGEPAGE);
    fill_block(block, bytes);
    read_in_order(block, bytes);
    if (kept == nullptr) ::munmap(block, bytes);
  });
}

// A thread on CPU 1 reads what was first touched on CPU 0, or by itself if it is to be local.
void read_from_afar(std::size_t bytes, Word count, std::string_view variant) {
  move_to_cpu(0);
  Word* block = map_block(bytes, 0, variant == "huge" ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  if (variant != "local") fill_block(block, bytes);
  std::thread([&] {
    ::pthread_setname_np(::pthread_self(), "reader");
    move_to_cpu(1);
    fill_block(block, bytes);
    repeat(block, count, [&] { read_without_jumps(block, bytes); });
  }).join();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const std::string_view pattern = argv[1];
  const std::size_t bytes = std::strtoull(argv[2], nullptr, 10) * mib;  // a power of two
  const Word count = std::strtoull(argv[3], nullptr, 10);
  const std::string_view variant = argc > 4 ? argv[4] : "";
  if (pattern == "refill") {
    refill(bytes, count, variant);
  } else if (pattern == "afar") {
    read_from_afar(bytes, count, variant);
  } else {
    // With "part", most of the block is resident and never read.
    const std::size_t whole = variant == "part" ? bytes + 256 * mib : bytes;
    Word* block = map_block(whole, 0, variant == "huge" ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    fill_block(block, whole);
    const auto read = pattern == "sweep" ? read_in_order : read_at_random;
    repeat(block, count, [&] { read(block, bytes); });
  }
}
