// Prints what marks and a sampler's calls cost here.
#include <addrtop/addrtop.hpp>
#include <iostream>
#include <thread>

namespace {

template <typename Work>
void time(const char* what, unsigned rounds, const Work& work) {
  const std::uint64_t before = addrtop_thread_ns();
  for (unsigned round = 0; round < rounds; ++round) work();
  std::cout << what << ": " << (addrtop_thread_ns() - before) / rounds << " ns\n";
}

}  // namespace

int main() {
  static char pool[64];
  const auto region = [] { const addrtop::Region phase("phase"); };
  const auto range = [] { const addrtop::NamedRange name(pool, sizeof pool, "pool"); };
  time("first region", 1, region);
  // For its first second, a process keeps its marks as if it were sampled.
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  time("region, not sampled", 1'000'000, region);
  time("range, not sampled", 1'000'000, range);

  addrtop::Sampler sampler({.source = "faults", .keys = "region"});
  time("region, sampled", 4000, region);
  time("range, sampled", 4000, range);
  time("start and pause", 2000, [&] {
    sampler.start();
    sampler.pause();
  });
}
