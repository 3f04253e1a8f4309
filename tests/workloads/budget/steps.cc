// steps spin|fault COUNT WORK [wait]
//   Takes COUNT equal steps in a thread, four fifths of them in major_part(), and times each.
// steps spawn COUNT
//   Runs COUNT short-lived processes, one after the other.
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <iostream>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "workloads/known.h"

using std::uint64_t;

namespace {

constexpr uint64_t pages = 250;
uint64_t work = 0;

uint64_t read_clock(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return static_cast<uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

// A macro, since an inlined function would lend its name to both parts.
#define DEFINE_PART(name, seed)                                 \
  extern "C" [[gnu::noinline]] void name(volatile char* page) { \
    if (page != nullptr) *page = 1;                             \
    uint64_t value = seed;                                      \
    for (uint64_t left = work; left != 0; --left) {             \
      value *= value;                                           \
      asm volatile("" : "+r"(value));                           \
    }                                                           \
  }

}  // namespace

DEFINE_PART(major_part, 3)
DEFINE_PART(minor_part, 5)

namespace {

// A noisy host changes the length of all steps. What a sampler adds to some of them shows against
// the quick ones of the same moment.
struct StepTimes {
  std::vector<uint64_t> block;
  uint64_t total = 0;
  uint64_t if_all_were_quick = 0;
  uint64_t count = 0;

  void add(uint64_t length) {
    constexpr uint64_t lost_the_cpu = 200'000;
    if (length < lost_the_cpu) block.push_back(length);
    if (block.size() * work > 60'000'000 || block.size() == 1 << 16) end_block();
  }

  void end_block() {
    if (block.empty()) return;
    const auto median = block.begin() + std::ssize(block) / 2;
    std::ranges::nth_element(block, median);
    total += std::accumulate(block.begin(), block.end(), uint64_t{0});
    if_all_were_quick += *median * block.size();
    count += block.size();
    block.clear();
  }
};

void take_steps(bool faults, uint64_t count) {
  const uint64_t size = pages * known::page_size();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* region = static_cast<char*>(::mmap(reinterpret_cast<void*>(known::region), size,
                                           PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
  StepTimes times;
  for (uint64_t step = 0; step < count; ++step) {
    const uint64_t index = step % pages;
    if (faults && index == 0) ::madvise(region, size, MADV_DONTNEED);
    char* page = faults ? region + index * known::page_size() : nullptr;
    const uint64_t start = read_clock();
    step % 25 < 20 ? major_part(page) : minor_part(page);
    times.add(read_clock() - start);
  }
  times.end_block();
  std::cout << "done " << read_clock(CLOCK_THREAD_CPUTIME_ID) << ' ' << times.count << ' '
            << times.total << ' ' << times.if_all_were_quick << std::endl;
}

int spawn(char* self, uint64_t count) {
  std::array<char*, 2> arguments{self, nullptr};
  for (; count != 0; --count) {
    pid_t child = 0;
    if (::posix_spawn(&child, self, nullptr, nullptr, arguments.data(), environ) != 0) return 1;
    ::waitpid(child, nullptr, 0);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.empty()) return 0;
  const uint64_t count = std::stoull(arguments.at(1));
  if (arguments[0] == "spawn") return spawn(argv[0], count);
  work = std::stoull(arguments.at(2));
  const bool waits = arguments.back() == "wait";
  if (waits) std::cout << "ready" << std::endl;
  if (waits) std::cin.get();
  std::thread(take_steps, arguments[0] == "fault", count).join();
  if (waits) std::cin.get();
}
