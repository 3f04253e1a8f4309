// Replays a file through BPF and the ring as `record --replay` does, but discards the samples.
// It prints how many there were.
#include <cstdio>

#include "capture/live/replay.h"
#include "run/session.h"

namespace {

struct Discarder final : addrtop::Sink {
  void on_samples(addrtop::SampleBatch /*batch*/) override {}
  void on_end(const addrtop::Outcome& outcome) override {
    std::printf("%llu\n", outcome.totals.kept);
  }
};

}  // namespace

int main(int argc, char** argv) {
  using namespace addrtop;
  if (argc != 3) {
    std::fputs("usage: replay_floor FILE PASSES\n", stderr);
    return 2;
  }
  ReplaySource source(argv[1], std::stoull(argv[2]), {});
  Session session(IoChoice::automatic, nullptr);
  const auto capture = source.open(nullptr, {});
  Discarder discarder;
  session.start(*capture);
  session.run(*capture, discarder, {});
}
