// The least ranker. It reads and decodes a file as `report` does, on as many threads, and counts
// the samples by cache line in a small table. It compares no keys, keeps no latencies and sorts
// nothing.
#include <array>
#include <cstdio>

#include "bpf/table.h"
#include "formats/file_reader.h"

namespace {

struct LineCounter final : addrtop::Sink {
  void on_samples(addrtop::SampleBatch batch) override {
    for (const addrtop::Sample* sample : batch)
      weights[at_mix(sample->pid, sample->addr / 64) % weights.size()] += sample->period;
  }

  std::array<addrtop::u64, 1 << 14> weights{};
};

LineCounter* counter_of_this_thread() {
  thread_local LineCounter counter;
  return &counter;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: rank_floor FILE\n", stderr);
    return 2;
  }
  addrtop::InputFile input(argv[1]);
  const auto reader = addrtop::open_reader(input);
  reader->share_samples_among(
      {counter_of_this_thread, AT_HAS_IP | AT_HAS_TID | AT_HAS_CPU | AT_HAS_CGROUP});
  reader->read(*counter_of_this_thread());
}
