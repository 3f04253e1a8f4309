#include <fcntl.h>

#include <random>

#include "formats/file_reader.h"
#include "formats/recording/writer.h"
#include "support/catch.h"
#include "support/process.h"

using namespace addrtop;

namespace {

using Words = std::vector<u64>;

struct Contents : Sink {
  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) {
      const auto* first = reinterpret_cast<const u64*>(sample);
      samples.emplace_back(first, first + sample_words + sample->extra_words);
    }
  }
  void on_process_event(const ProcessEvent& event) override { events.push_back(event); }
  void on_end(const Outcome& ending) override { outcome = ending; }

  std::vector<Words> samples;
  std::vector<ProcessEvent> events;
  Outcome outcome;
};

// `noise` masks the random bits: 0 gives constant columns, and a few give dictionaries.
SampleBuffer random_samples(std::size_t count, u64 noise) {
  std::mt19937_64 random(count);
  const auto next = [&] { return random() & noise; };
  SampleBuffer buffer;
  while (buffer.size() < count) {
    const Sample sample{.flags = static_cast<u16>(next() & 0x77f),
                        .cpu = static_cast<u16>(next()),
                        .level = static_cast<u8>(next() % 19),
                        .op = static_cast<u8>(next() % 16),
                        .fault = static_cast<u8>(next() % 5),
                        .page_shift = static_cast<u8>(next() % 64),
                        .pid = static_cast<u32>(next()),
                        .tid = static_cast<u32>(next()),
                        .time = next(),
                        .ip = ~next(),
                        .addr = next(),
                        .latency = next(),
                        .data_src = next(),
                        .period = next(),
                        .cgroup = static_cast<u32>(next()),
                        .event = static_cast<u8>(next()),
                        .access = 0,
                        .extra_words = 0};
    Words extra(next() % 4);
    std::ranges::generate(extra, next);
    buffer.add(sample, extra);
  }
  return buffer;
}

const ProcessEvent mapping{ProcessEvent::Kind::mapping,
                           1,
                           2,
                           3,
                           4,
                           5,
                           6,
                           7,
                           8,
                           9,
                           10,
                           11,
                           12,
                           "/not\xff utf-8",
                           {"\0\1", 2}};

std::string write_recording(SampleBatch samples,
                            std::unique_ptr<rings::IoLoop> loop = rings::make_epoll_loop()) {
  const rings::UniqueFd fd(::open("written", O_WRONLY | O_CREAT | O_TRUNC, 0600));
  rings::FileWriter file(*loop, fd.get());
  recording::Writer writer({}, file);
  writer.on_process_event(mapping);
  writer.on_samples(samples);
  Outcome outcome;
  outcome.totals = {.filtered = 5, .kept = samples.size(), .lost = 7, .skipped = 0};
  writer.on_end(outcome);
  return test::read_file("written");
}

Contents read_recording(const std::string& bytes) {
  test::write_file("read", bytes);
  InputFile input("read");
  Contents contents;
  open_reader(input)->read(contents);
  return contents;
}

}  // namespace

TEST_CASE("a recording gives back every bit of every sample", "[threads]") {
  const test::ScratchFolder folder;
  const u64 noise = GENERATE(0ULL, 0x8000'0100'0000'0103ULL, 0xfffULL, ~0ULL);
  SampleBuffer samples = random_samples(GENERATE(1U, 40'000U), noise);
  Contents written;
  written.on_samples(samples.batch());

  const Contents read = read_recording(write_recording(samples.batch()));
  CHECK((read.samples == written.samples));
  CHECK((read.events == std::vector{mapping}));
  CHECK(read.outcome.complete);
  CHECK(read.outcome.totals.seen() == samples.size() + 12);
  CHECK(read.outcome.totals.skipped == 0U);
}

TEST_CASE("io_uring and epoll write the same file", "[threads]") {
  const test::ScratchFolder folder;
  SampleBuffer samples = random_samples(100'000, ~0ULL);
  const std::string through_epoll = write_recording(samples.batch());
  CHECK(through_epoll.size() > 16 * rings::FileWriter::block_size);
  CHECK((write_recording(samples.batch(), rings::make_uring_loop()) == through_epoll));
}

TEST_CASE("a damaged chunk costs only its own samples, which count as lost", "[threads]") {
  const test::ScratchFolder folder;
  SampleBuffer samples = random_samples(3 * 16384UL, ~0ULL);
  std::string bytes = write_recording(samples.batch());
  bytes[bytes.size() / 2] ^= 1;
  const Contents read = read_recording(bytes);
  CHECK(read.samples.size() == 2 * 16384UL);
  CHECK(read.outcome.totals.lost == 16384 + 7);
}
