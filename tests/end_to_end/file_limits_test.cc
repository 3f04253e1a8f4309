// Files that ask too much, read in 1 GiB of address space.
#include <sys/resource.h>

#include <filesystem>

#include "support/addrtop.h"
#include "support/perf_data.h"
#include "support/recording_data.h"
#include "support/sanitizers.h"
#include "support/spe_data.h"

// Names such as `end` must not reach the next file of the batch.
namespace test::by_hand {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

namespace {

constexpr std::size_t mib = std::size_t{1} << 20;
constexpr uint64_t huge = ~uint64_t{0};
constexpr uint64_t has_time = 1;
constexpr uint64_t has_latency = 1 << 6;
constexpr uint64_t is_row = 1 << 11;
constexpr uint64_t renaming = 2;

Finished report_in_1_gib(const std::string& bytes, const Arguments& flags = {"--format", "json"},
                         std::size_t zeros_after = 0) {
  write_file("addrtop.data", bytes);
  std::filesystem::resize_file("addrtop.data", bytes.size() + zeros_after);
  const bool is_capped = is_plain_build_for("the cap on memory");
  return run(addrtop_cli + Arguments{"report"} + flags, [is_capped] {
    const rlimit cap{1024 * mib, 1024 * mib};
    if (is_capped) ::setrlimit(RLIMIT_AS, &cap);
  });
}

void check_refused(const std::string& bytes, const std::string& limit) {
  const Finished finished = report_in_1_gib(bytes);
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, contains("is past the limit of " + limit) && contains("\n  fix: "));
}

// Returns the report.
json check_read(const std::string& bytes, const std::string& message, uint64_t kept) {
  const Finished finished = report_in_1_gib(bytes);
  INFO(finished.err);
  REQUIRE(finished.status == 0);
  CHECK_THAT(finished.err, contains(message));
  json result = json::parse(finished.out);
  CHECK(result["totals"]["kept"] == kept);
  return result;
}

void check_partly_read(const std::string& bytes, const std::string& limit, uint64_t kept) {
  CHECK(check_read(bytes, "is past the limit of " + limit, kept)["complete"] == false);
}

std::string samples_at(uint64_t when, uint64_t count, const std::string& more_columns = "") {
  return chunk(samples, varint(count) + constant_column(flags, has_time) +
                            constant_column(Column::time, when) + more_columns);
}

std::string row_of(uint64_t count) {
  return chunk(samples, varint(1) + constant_column(flags, is_row | has_latency) +
                            constant_column(extra_count, 3) +
                            extra_column({uint64_t{1} << 32 | 2, count, 5}));
}

std::string ending(uint64_t kept) { return chunk(Kind::end, CountsSoFar{huge, 0, kept}.bytes()); }

// A frame that only claims its size.
std::string frame_claiming(uint64_t size) {
  return "\x28\xb5\x2f\xfd\xe0" + bytes_of(size) + std::string("\1\0\0", 3);
}

std::string perf_record(uint32_t type, const std::string& body) {
  return bytes_of(type, uint16_t{0}, static_cast<uint16_t>(8 + body.size())) + body;
}

std::string compressed(const std::string& records) { return perf_record(81, zstd_frame(records)); }

std::string with_word(std::string bytes, std::size_t place, uint64_t value) {
  return bytes.replace(place, sizeof value, bytes_of(value));
}

}  // namespace

TEST_CASE("a recording's description past a limit is refused") {
  const ScratchFolder folder;
  check_refused(file_start(std::string(mib, '[')), "32 levels of nesting");
  check_refused(file_start(repeated(R"({"a":)", 100'000)), "32 levels of nesting");
  check_refused(file_start(least_description + std::string(8 * mib, ' ')), "8 MiB");
  check_refused(file_start().substr(0, 16) + chunk_header(description, ~0U), "64 MiB for a chunk");
}

TEST_CASE("a recording's description with very many members is read") {
  const ScratchFolder folder;
  std::string events;
  for (int i = 0; i < 200'000; ++i) events += '"' + std::to_string(i) + "\",";
  const std::string start = file_start(R"({"latency_unit":"ns","host":{},"events":[)" + events +
                                       R"(""],"later":[)" + repeated("{},", 500'000) + "{}]}");
  CHECK(check_read(start + samples_at(1, 1) + ending(1), "", 1)["complete"] == true);
}

TEST_CASE("a recording's chunk past a limit is left out, and the limit is named") {
  const ScratchFolder folder;
  const std::string one_extra_word = varint(1) + constant_column(extra_count, 1);
  for (const auto& [limit, excess] : std::map<std::string, std::string>{
           {"64 MiB for a chunk", chunk(samples, std::string(64 * mib + 1, '\0'))},
           {"262,144 samples in a chunk", samples_at(1, huge)},
           {"1,024 extra words in a sample", samples_at(1, 1, constant_column(extra_count, 1025))},
           {"4,194,304 extra words", samples_at(1, 262'144, constant_column(extra_count, 1024))},
           {"40 MiB unpacked", chunk(samples, one_extra_word + varint(extra_words) +
                                                  sized(frame_claiming(1UL << 40)))},
           {"64 MiB unpacked", chunk(process_events, frame_claiming(1UL << 40))},
           {"1 MiB for a name",
            chunk(process_events,
                  zstd_frame(process_event(renaming, 0, std::string(2 * mib, 'a'))))},
           {"36,028,797,018,963,968 samples", row_of(huge)},
           {"36,028,797,018,963,968 samples in a total",
            chunk(checkpoint, CountsSoFar{.filtered = huge, .lost = 2}.bytes())},
       }) {
    CAPTURE(limit);
    check_partly_read(file_start() + samples_at(1, 2) + excess + samples_at(2, 3) + ending(5),
                      limit, 5);
  }
  const uint64_t most = uint64_t{1} << 55;
  check_partly_read(file_start() + repeated(row_of(most), 512), "36,028", most);
  CHECK(check_read(file_start() + row_of(0) + ending(0), "is damaged", 0)["complete"] == false);
}

TEST_CASE("a recording that settles nothing is read in bounded memory", "[.slow]") {
  NEEDS_PLAIN_BUILD("it is about memory");
  const ScratchFolder folder;
  const std::string limit = "past the limit of 144 MiB of samples or 128 MiB of process events";
  const std::string late = samples_at(1, 1);
  check_read(file_start() + repeated(samples_at(9, 262'144), 64) + late, limit, 64 * 262'144 + 1);

  const std::string long_samples = samples_at(
      9, 1024, constant_column(extra_count, 1024) + extra_column(std::vector<uint64_t>(mib)));
  check_read(file_start() + repeated(long_samples, 140) + late, limit, 140 * 1024 + 1);

  const auto events = [](std::size_t name_size, std::size_t count) {
    const std::string event = process_event(renaming, 9, std::string(name_size, 'a'));
    return chunk(process_events, zstd_frame(repeated(event, count)));
  };
  check_read(file_start() + repeated(events(1, 100'000), 50) + late, limit, 1);
  check_read(file_start() + repeated(events(mib, 8), 140) + late, limit, 1);
}

// Were each checkpoint to pass over all that is held, this would outlast the wait for a child.
TEST_CASE("many checkpoints before many unsettled samples are read, in order") {
  const ScratchFolder folder;
  constexpr uint64_t steps = 100'000;
  std::string bytes = file_start() + samples_at(huge, 262'144);
  for (uint64_t step = 1; step <= steps; ++step)
    bytes += samples_at(step, 1) + chunk(checkpoint, CountsSoFar{step}.bytes());
  const json result = check_read(bytes + ending(262'144 + steps), "", 262'144 + steps);
  CHECK(result["complete"] == true);
  CHECK(result["warnings"].empty());
}

TEST_CASE("samples that are centuries apart make no intervals between them") {
  const ScratchFolder folder;
  const std::string bytes = PerfData()
                                .sample({.time = 1, .addr = 0x1000})
                                .sample({.time = huge - 1, .addr = huge})
                                .file();
  const Finished by_time =
      report_in_1_gib(bytes, {"--by", "time", "--interval", "1ms", "--format", "json"});
  INFO(by_time.err);
  CHECK(json::parse(by_time.out)["rows"].size() == 2);
  CHECK(report_in_1_gib(bytes, {"--format", "html", "-o", "report.html"}).status == 0);
  CHECK(read_file("report.html").size() < mib);
}

TEST_CASE("a perf.data whose header is past a limit is refused") {
  const ScratchFolder folder;
  const std::string file = PerfData().sample({}).file();
  constexpr std::size_t size_of_attrs = 32;
  check_refused(with_word(file, size_of_attrs, huge), "64 MiB for a section");

  const std::string start = PerfData().pipe();
  const std::string attr = bytes_of(uint32_t{0}, uint32_t{64}) + std::string(56, '\0');
  check_refused(start + compressed(repeated(perf_record(64, attr), 65'536)), "65,535 events");
  const std::string with_ids = perf_record(64, attr + std::string(64'000, '\0'));
  check_refused(start + compressed(repeated(with_ids, 600)), "4,194,304 event ids");
  const std::string build_id = perf_record(67, std::string(64'000, 'a'));
  check_refused(start + repeated(compressed(repeated(build_id, 100)), 1000), "64 MiB of header");
  const std::string all_blocks_of_a_node =
      bytes_of(1UL, 4096UL, 1UL, 0UL, 0UL, uint64_t{8 * mib}) + std::string(mib, '\xff');
  constexpr std::size_t feature_bitmap = 72;
  check_partly_read(with_word(file, feature_bitmap, 1 << 22) +
                        bytes_of(file.size() + 16, all_blocks_of_a_node.size()) +
                        all_blocks_of_a_node,
                    "1,048,576 memory blocks", 1);
}

TEST_CASE("a perf.data is read up to where it passes a limit") {
  const ScratchFolder folder;
  const std::string start = PerfData().sample({}).pipe();
  const std::string empty_samples = compressed(repeated(perf_record(PERF_RECORD_SAMPLE, ""), mib));
  check_partly_read(start + repeated(empty_samples, 1000), "262,144 damaged records", 1);
  const std::string window_of_1_gib("\x28\xb5\x2f\xfd\x00\xa0\0\0\0", 9);
  check_partly_read(start + perf_record(81, window_of_1_gib), "128 MiB for a zstd window", 1);
  check_partly_read(PerfData().sample({}).lost(huge).file(), "36,028,797,018,963,968 samples", 1);
}

TEST_CASE("an SPE chunk of any length is read in bounded memory") {
  NEEDS_PLAIN_BUILD("it is about memory");
  const ScratchFolder folder;
  // An odd length, so that records straddle the pieces in which the chunk is held.
  const std::string record = SpeRecord{.tick = first_tick}.bytes();
  const std::string packets = repeated(record.size() % 2 == 0 ? record + '\0' : record, 400'000);
  const std::string start = SpeFile().pipe();
  const std::string endless = perf_record(71, bytes_of(huge, 0UL, 0UL, 0U, no_id, 0U, 0U));
  const Finished finished =
      report_in_1_gib(start + endless + packets, {"--format", "json"}, 520 * mib);
  INFO(finished.err);
  REQUIRE(finished.status == 0);
  CHECK(json::parse(finished.out)["totals"]["kept"] == 400'000);
  CHECK_THAT(finished.err, contains("cut short"));
}

TEST_CASE("a perf.data that unpacks to more than the memory is read as a stream") {
  const ScratchFolder folder;
  const std::string unknown = compressed(repeated(perf_record(63, std::string(64'000, '\0')), 100));
  const json result = check_read(PerfData().sample({}).pipe() + repeated(unknown, 200), "", 1);
  CHECK(result["complete"] == true);
}

}  // namespace test::by_hand
