// Samples through the real BPF program and its rings: bundles, losses and growth.
#include <random>
#include <thread>

#include "capture/bpf/bpf_object.h"
#include "filter/filter.h"
#include "support/catch.h"

using namespace addrtop;

namespace {

using SampleWords = std::array<u64, sample_words>;

// Each differs from the last in its time, its address, and now and then in one other field.
std::vector<Sample> similar_samples(std::size_t count) {
  std::mt19937_64 random(20);
  Sample sample{};
  sample.flags = AT_HAS_TIME | AT_HAS_ADDR | AT_HAS_PID;
  sample.period = 1;
  std::vector<Sample> samples;
  while (samples.size() < count) {
    sample.time = samples.size();
    sample.addr = random() >> 16;
    switch (random() % 400) {
      case 0: sample.flags ^= AT_HAS_IP; break;
      case 1: ++sample.cpu; break;
      case 2: sample.page_shift ^= 12; break;
      case 3: ++sample.pid; break;
      case 4: ++sample.tid; break;
      case 5: sample.ip = random(); break;
      case 6: sample.latency ^= 5; break;
      case 7: sample.data_src ^= 9; break;
      case 8: ++sample.period; break;
      case 9: ++sample.cgroup; break;
      case 10: ++sample.event; break;
      case 11: sample.addr |= u64{1} << 48; break;
      case 12: sample.ip ^= random() >> 16; break;
      default: break;
    }
    samples.push_back(sample);
  }
  return samples;
}

// One lane, which the test both feeds and reads.
class FedLane final : Sink {
 public:
  explicit FedLane(RingTable::Sizes sizes)
      : object_(settings(), std::array{Program::replay}, {0}, 1, sizes) {
    ring_.watch(*loop_, 1);
  }

  void feed(std::span<const Sample> samples) {
    for (const Sample& sample : samples) {
      // The count of execs and the thread's name come first.
      std::memcpy(&object_.replay_input()[1 + AT_COMM_WORDS], &sample, sizeof sample);
      object_.run_replay(1);
    }
  }
  void drain() { ring_.drain(reader_, *this); }
  void await_growth() { object_.rings().end_own_threads(); }

  [[nodiscard]] std::size_t ring_size() const { return ring_.newest().size(); }
  [[nodiscard]] u64 lost() const { return object_.lanes()[0].counters.lost; }
  [[nodiscard]] std::size_t arrived() const { return arrived_.size(); }

  [[nodiscard]] bool has_exactly(std::span<const Sample> sent) const {
    const auto words = [](const Sample& sample) { return std::bit_cast<SampleWords>(sample); };
    return std::ranges::equal(arrived_, sent, {}, words, words);
  }
  // A sample's time is its place in `sent`.
  [[nodiscard]] bool has_only_true_copies_of(const std::vector<Sample>& sent) const {
    return std::ranges::is_sorted(arrived_, {}, &Sample::time) &&
           std::ranges::all_of(arrived_, [&](const Sample& sample) {
             return std::bit_cast<SampleWords>(sample) ==
                    std::bit_cast<SampleWords>(sent.at(sample.time));
           });
  }

 private:
  static at_settings settings() {
    at_settings made{};
    made.filter = Filter({}, {}).kernel_part();
    return made;
  }

  void on_samples(SampleBatch batch) override {
    if (std::ranges::any_of(batch, &Sample::extra_words)) {
      for (const Sample* sample : batch) arrived_.push_back(*sample);
      return;
    }
    REQUIRE(batch.spread != nullptr);
    const auto spread = std::bit_cast<SampleWords>(*batch.spread);
    const auto first = std::bit_cast<SampleWords>(*batch[0]);
    u64 untold = 0;
    for (const Sample* sample : batch) {
      const auto words = std::bit_cast<SampleWords>(arrived_.emplace_back(*sample));
      for (std::size_t i = 0; i < sample_words; ++i) untold |= (words[i] ^ first[i]) & ~spread[i];
    }
    CHECK(untold == 0);
  }

  BpfObject object_;
  LaneRing& ring_ = object_.rings().lanes()[0];
  std::unique_ptr<rings::IoLoop> loop_ = rings::make_epoll_loop();
  RingReader reader_;
  std::vector<Sample> arrived_;
};

constexpr std::size_t small_ring = std::size_t{64} << 10;

}  // namespace

TEST_CASE("Similar samples take under half the room in a ring, and arrive whole", "[live]") {
  NEEDS_ROOT();
  const std::vector<Sample> sent = similar_samples(2 * small_ring / (sizeof(Sample) + 8));
  FedLane lane({.first = small_ring});
  lane.feed(sent);
  lane.drain();
  CHECK(lane.has_exactly(sent));
}

TEST_CASE("A sample arrives at the next reading, and only once", "[live][arm64]") {
  NEEDS_ROOT();
  const std::size_t at_once = GENERATE(1U, 7U, 64U, 65U);
  std::vector<Sample> sent = similar_samples(1000);
  for (std::size_t i = 300; i < sent.size(); i += 101) sent[i].extra_words = 1;
  FedLane lane({.first = small_ring});
  for (std::size_t fed = 0; fed + at_once <= sent.size(); fed += at_once) {
    lane.feed(std::span(sent).subspan(fed, at_once));
    lane.drain();
    lane.drain();
    REQUIRE(lane.has_exactly(std::span(sent).first(fed + at_once)));
  }
}

TEST_CASE("A sample keeps its time, however far that is from the last", "[live]") {
  NEEDS_ROOT();
  std::vector<Sample> sent;
  Sample sample{};
  for (const u64 gap : {0UL, 0xffffUL, 0x10000UL, 0xffffffffUL, 0x100000000UL, ~0UL}) {
    ++sample.pid;
    sample.time = 1000;
    sent.push_back(sample);
    sample.time += gap;
    sent.push_back(sample);
  }
  FedLane lane({.first = small_ring});
  lane.feed(sent);
  lane.drain();
  CHECK(lane.has_exactly(sent));
}

TEST_CASE("A reader that races the programs gets each sample once, and in order", "[live][arm64]") {
  NEEDS_ROOT();
  const std::vector<Sample> sent = similar_samples(100'000);
  FedLane lane({.first = std::size_t{8} << 20});
  std::atomic<bool> is_fed = false;
  std::jthread feeder([&] {
    lane.feed(sent);
    is_fed = true;
  });
  while (!is_fed) lane.drain();
  lane.drain();
  CHECK(lane.has_exactly(sent));
}

TEST_CASE("The samples after a loss take nothing from one that was lost", "[live]") {
  NEEDS_ROOT();
  const std::vector<Sample> sent = similar_samples(20'000);
  FedLane lane({.first = small_ring});
  for (std::size_t start = 0; start < sent.size(); start += 5000) {
    lane.feed(std::span(sent).subspan(start, 5000));
    lane.drain();
  }
  CHECK(lane.ring_size() == small_ring);
  CHECK(lane.lost() > 0);
  CHECK(lane.arrived() + lane.lost() == sent.size());
  CHECK(lane.has_only_true_copies_of(sent));
}

TEST_CASE("A ring grows when its reader is late, and no sample is lost or changed", "[live]") {
  NEEDS_ROOT();
  const std::vector<Sample> sent = similar_samples(12'000);
  FedLane lane({.first = small_ring, .may_grow = true});
  std::size_t fed = 0;
  const auto feed = [&](std::size_t count) {
    lane.feed(std::span(sent).subspan(std::exchange(fed, fed + count), count));
  };
  for (int round = 0; round < 5; ++round) {
    feed(400);
    lane.drain();
  }
  CHECK(lane.ring_size() == small_ring);

  feed(1500);
  lane.drain();
  CHECK(lane.ring_size() == 4 * small_ring);
  feed(1500);  // into either ring, as the change comes
  lane.await_growth();
  feed(4000);
  lane.drain();
  CHECK(lane.lost() == 0);
  CHECK(lane.arrived() == fed);
  CHECK(lane.has_only_true_copies_of(sent));
}
