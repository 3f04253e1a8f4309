// Every way to cut or to flip a small file. The files are written without the product's code.
#include "formats/file_reader.h"
#include "model/error.h"
#include "support/catch.h"
#include "support/perf_data.h"
#include "support/process.h"
#include "support/recording_data.h"
#include "support/spe_data.h"

using namespace addrtop;
namespace by_hand = test::by_hand;

namespace {

// Each sample is known by its latency.
using Latencies = std::vector<std::uint64_t>;

struct Yield : Sink {
  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) latencies.push_back(sample->latency);
  }
  void on_process_event(const ProcessEvent& event) override { names.push_back(event.name); }
  void on_end(const Outcome& ending) override { outcome = ending; }

  [[nodiscard]] bool is_flagged() const { return !outcome.complete && !outcome.warnings.empty(); }

  Latencies latencies;
  std::vector<std::string> names;
  Outcome outcome;
};

// Nothing if the file is refused.
std::optional<Yield> yield_of(const std::string& bytes) {
  // A new file each time, since some file systems flush one that is truncated.
  ::unlink("file");
  test::write_file("file", bytes);
  try {
    InputFile input("file");
    Yield yield;
    open_reader(input)->read(yield);
    return yield;
  } catch (const Error&) {
    return {};
  }
}

// A file, and what each stretch of it holds.
struct MappedFile {
  struct Part {
    std::size_t start;
    std::size_t end;
    Latencies latencies;
  };

  void add(const std::string& more, const Latencies& latencies = {}) {
    parts.push_back({bytes.size(), bytes.size() + more.size(), latencies});
    bytes += more;
  }

  [[nodiscard]] Latencies of_parts(const std::function<bool(const Part&)>& is_wanted) const {
    Latencies all;
    for (const Part& part : parts) {
      if (is_wanted(part)) all.insert(all.end(), part.latencies.begin(), part.latencies.end());
    }
    return all;
  }

  [[nodiscard]] Latencies before(std::size_t cut) const {
    return of_parts([cut](const Part& part) { return part.end <= cut; });
  }

  std::string bytes;
  std::vector<Part> parts;
};

constexpr u64 samples_in_all = 6;

// Each checkpoint counts 10 filtered samples and 100 lost ones for each that is kept.
MappedFile recording_of_three_chunks() {
  using namespace by_hand;
  MappedFile file;
  file.add(file_start());
  file.add(chunk(process_events, zstd_frame(process_event(2, 0, "main"))));
  u64 kept = 0;
  for (const Latencies& latencies : {Latencies{1, 2, 300}, {4}, {5, 6}}) {
    file.add(chunk(samples, varint(latencies.size()) + constant_column(flags, AT_HAS_LATENCY) +
                                plain_column(latency, latencies)),
             latencies);
    kept += latencies.size();
    file.add(chunk(checkpoint, CountsSoFar{kept, 10 * kept, kept, 100 * kept}.bytes()));
  }
  file.add(chunk(end, CountsSoFar{kept, 10 * kept, kept, 100 * kept}.bytes()));
  return file;
}

MappedFile perf_data_of_six_samples(std::string (test::PerfData::*form)() const) {
  test::PerfData data;
  MappedFile file;
  const auto note_record = [&](const Latencies& latencies) {
    file.add((data.*form)().substr(file.bytes.size()), latencies);
  };
  note_record({});
  data.comm(1, 100, 100, "main");
  note_record({});
  for (u64 latency = 1; latency <= samples_in_all; ++latency) {
    data.sample({.time = latency, .weight = latency, .chain = Latencies(latency % 3, 0x401000)});
    note_record({latency});
    data.end_round();
    note_record({});
  }
  file.bytes = (data.*form)();
  return file;
}

}  // namespace

TEST_CASE("a recording that is cut at any byte yields the chunks before the cut, flagged") {
  const test::ScratchFolder folder;
  const MappedFile file = recording_of_three_chunks();
  CHECK(yield_of(file.bytes).value().outcome.complete);
  for (std::size_t cut = 0; cut < file.bytes.size(); ++cut) {
    CAPTURE(cut);
    const auto yield = yield_of(file.bytes.substr(0, cut));
    REQUIRE(yield.has_value() == (cut >= file.parts[0].end));
    if (!yield) continue;
    REQUIRE(yield->is_flagged());
    REQUIRE(yield->latencies == file.before(cut));
    // The checkpoints are the parts 3, 5 and 7.
    u64 counted = 0;
    for (const std::size_t part : {3U, 5U, 7U}) {
      if (file.parts[part].end <= cut) counted = file.before(file.parts[part].end).size();
    }
    REQUIRE(yield->outcome.totals.kept == yield->latencies.size());
    REQUIRE(yield->outcome.totals.filtered == 10 * counted);
    REQUIRE(yield->outcome.totals.lost == 100 * counted);
  }
}

TEST_CASE("any flipped bit in a recording costs its chunk alone, and the total stays") {
  const test::ScratchFolder folder;
  const MappedFile file = recording_of_three_chunks();
  for (std::size_t bit = 0; bit < 8 * file.bytes.size(); ++bit) {
    CAPTURE(bit);
    const std::size_t place = bit / 8;
    std::string flipped = file.bytes;
    flipped[place] = static_cast<char>(flipped[place] ^ 1 << bit % 8);
    const auto yield = yield_of(flipped);
    REQUIRE(yield.has_value() == (place >= file.parts[0].end));
    if (!yield) continue;
    REQUIRE(yield->is_flagged());
    REQUIRE(yield->latencies == file.of_parts([place](const MappedFile::Part& part) {
      return place < part.start || place >= part.end;
    }));
    REQUIRE(yield->outcome.totals.kept == yield->latencies.size());
    REQUIRE(yield->outcome.totals.filtered == 10 * samples_in_all);
    REQUIRE(yield->outcome.totals.seen() == 111 * samples_in_all);
  }
}

TEST_CASE("a recording's unknown members, chunks, columns, events and fields are skipped") {
  using namespace by_hand;
  const test::ScratchFolder folder;
  const std::string later = "from a later version";
  const Yield yield =
      yield_of(file_start(R"({"latency_unit":"ns","later":[{}],"host":{"later":1}})") +
               chunk(99, later) +
               chunk(process_events,
                     zstd_frame(sized(varint(99) + later) + process_event(2, 0, "main", later))) +
               chunk(samples, varint(2) + varint(20) + sized(later) +
                                  plain_column(latency, {7, 8}) + varint(1000) + sized(later)) +
               chunk(end, CountsSoFar{.kept = 2}.bytes() + later))
          .value();
  CHECK(yield.outcome.complete);
  CHECK(yield.latencies == Latencies{7, 8});
  CHECK(yield.names == std::vector<std::string>{"main"});
}

TEST_CASE("a recording whose description has an impossible number is refused") {
  const test::ScratchFolder folder;
  for (const std::string number : {"1", "1e78", "-1", "0.5"}) {
    for (const std::string& members :
         {R"("host":{"cpus":)" + number + "}", R"("host":{},"start_time":)" + number,
          R"("host":{"nodes":[{"start":0,"node":0,"end":)" + number + "}]}",
          R"("host":{},"aggregated":{"keys":"pid","line_size":1,"bucket_size":1,"interval":)" +
              number + "}"}) {
      CAPTURE(members);
      const auto yield = yield_of(by_hand::file_start(R"({"latency_unit":"ns",)" + members + "}"));
      CHECK(yield.has_value() == (number == "1"));
    }
  }
}

TEST_CASE("a perf.data that is cut at any byte yields the records before the cut") {
  const test::ScratchFolder folder;
  const std::string form = GENERATE("finished", "killed", "pipe");
  MappedFile file =
      perf_data_of_six_samples(form == "pipe" ? &test::PerfData::pipe : &test::PerfData::file);
  // perf writes the size of the data last.
  if (form == "killed") file.bytes.replace(48, 8, 8, '\0');
  for (std::size_t cut = 0; cut <= file.bytes.size(); ++cut) {
    CAPTURE(form, cut);
    const auto yield = yield_of(file.bytes.substr(0, cut));
    if (cut < file.parts[0].end) {
      REQUIRE((!yield || yield->outcome.totals.seen() == 0));
      continue;
    }
    REQUIRE(yield.value().latencies == file.before(cut));
    REQUIRE(yield->outcome.totals.kept == yield->latencies.size());
    REQUIRE(yield->outcome.totals.seen() == yield->latencies.size());
    // Nothing marks the end of a pipe.
    const bool looks_whole = form == "pipe"
                                 ? std::ranges::count(file.parts, cut, &MappedFile::Part::end) != 0
                                 : form == "finished" && cut == file.bytes.size();
    REQUIRE(yield->is_flagged() != looks_whole);
  }
}

TEST_CASE("compressed records and SPE data that are cut at any byte yield a flagged beginning") {
  const test::ScratchFolder folder;
  Latencies all;
  test::PerfData data;
  test::SpeFile spe;
  for (u16 latency = 1; latency <= samples_in_all; ++latency) {
    all.push_back(latency);
    data.sample({.time = latency, .weight = latency});
    spe.chunk(test::SpeRecord{.latency = latency, .tick = test::first_tick + latency}.bytes());
  }
  for (const std::string& bytes : {test::PerfData(data).compress(81, 40).file(),
                                   test::PerfData(data).compress(83, 40).file(), spe.file()}) {
    CHECK(yield_of(bytes).value().latencies == all);
    for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
      CAPTURE(bytes.size(), cut);
      const auto yield = yield_of(bytes.substr(0, cut));
      if (!yield) continue;
      REQUIRE(yield->is_flagged());
      REQUIRE(std::ranges::mismatch(yield->latencies, all).in1 == yield->latencies.end());
      REQUIRE(yield->outcome.totals.kept == yield->latencies.size());
    }
  }
}

// perf.data has no checksums, so a flipped value is just another value.
TEST_CASE("a flipped bit in a perf.data spares the records before it") {
  const test::ScratchFolder folder;
  const MappedFile file = perf_data_of_six_samples(&test::PerfData::file);
  for (std::size_t place = 0; place < file.bytes.size(); ++place) {
    CAPTURE(place);
    std::string flipped = file.bytes;
    flipped[place] = static_cast<char>(flipped[place] ^ 1 << (place + place / 8) % 8);
    const auto yield = yield_of(flipped);
    if (yield) REQUIRE(yield->outcome.totals.kept == yield->latencies.size());
    if (place < file.parts[0].end) continue;
    const Latencies spared = file.before(place);
    REQUIRE(std::ranges::mismatch(spared, yield.value().latencies).in1 == spared.end());
  }
}
