// No mutation gets past a checksum, so most inputs have their chunks framed here.
#include "formats/recording/layout.h"
#include "formats/recording/metadata.h"
#include "formats/recording/sample_chunk.h"
#include "fuzz/file_questions.h"
#include "fuzz/target.h"
#include "support/perf_data.h"

namespace fuzz {
namespace {

using namespace addrtop;
using recording::ChunkKind;

// Kinds of our own, whose payloads are encoded here: samples as they lie in memory, each with its
// extra words, and process events before their compression.
constexpr auto plain_samples = static_cast<ChunkKind>(0x100);
constexpr auto plain_events = static_cast<ChunkKind>(0x101);

Bytes bytes_in(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string encoded_samples(std::string_view plain) {
  SampleBuffer samples;
  while (plain.size() >= sizeof(Sample)) {
    const auto sample = take<Sample>(plain);
    std::vector<u64> extra(std::min<std::size_t>(sample.extra_words, plain.size() / sizeof(u64)));
    for (u64& word : extra) word = take<u64>(plain);
    samples.add(sample, extra);
  }
  static recording::SampleChunkEncoder encoder;
  ByteWriter out;
  encoder.add(samples.batch());
  if (!encoder.empty()) encoder.encode(out);
  return std::string(as_text(out.bytes()));
}

std::string framed_chunk(ChunkKind kind, std::string_view payload) {
  static Compressor compressor;
  if (kind == plain_samples) return framed_chunk(ChunkKind::samples, encoded_samples(payload));
  if (kind == plain_events)
    return framed_chunk(ChunkKind::process_events, as_text(compressor.compress(bytes_in(payload))));
  return test::bytes_of(recording::header_for(kind, bytes_in(payload))).append(payload);
}

// A few bytes can stand for a whole chunk of equal samples, which would only slow the search.
bool is_slow_to_read(ChunkKind kind, std::string_view payload) {
  try {
    const u64 count = ByteReader(bytes_in(payload)).varint();
    return kind == ChunkKind::samples && count > 1000 && count <= 262'144;
  } catch (const Malformed&) {
    return false;
  }
}

// Each piece is a kind and a payload, and ends with the chunks' magic number.
std::string framed_file(std::string_view pieces) {
  std::string file = test::bytes_of(recording::file_header());
  while (!pieces.empty()) {
    const auto kind = take<ChunkKind>(pieces);
    const std::string_view payload = pieces.substr(0, pieces.find(recording::chunk_magic));
    if (!is_slow_to_read(kind, payload)) file += framed_chunk(kind, payload);
    pieces.remove_prefix(std::min(pieces.size(), payload.size() + recording::chunk_magic.size()));
  }
  return file;
}

void run_recording(std::string_view input) {
  const auto question = take<u8>(input);
  // Framed, it is still small enough for a pipe.
  const std::string file =
      input.starts_with(recording::file_magic) ? std::string(input) : framed_file(input);
  ask(file.size() <= 65'536 ? question : question % through_pipe, file);
}

std::string piece(ChunkKind kind, std::string_view payload) {
  return test::bytes_of(kind).append(payload).append(recording::chunk_magic);
}

constexpr u64 seed_samples = 6;

std::string made_up_samples(bool as_rows, bool is_extreme) {
  const std::vector<u64> row{at_extra_header(AT_EXTRA_ROW, 2), 1, 300};
  const std::vector<std::vector<u64>> blocks{
      {at_extra_header(AT_EXTRA_USER_CHAIN, 2), 0x401000, 0x401100},
      {at_extra_header(AT_EXTRA_BRANCHES, 3), 0x401000, 0x401200, 0x51},
      {at_extra_header(AT_EXTRA_PHYS_ADDR, 1), 0x5000, at_extra_header(AT_EXTRA_REGISTERS, 2), 1,
       7}};
  std::string bytes;
  for (u32 i = 0; i < seed_samples; ++i) {
    const std::vector<u64>& extra = as_rows ? row : blocks[i % blocks.size()];
    Sample sample{};
    sample.flags =
        static_cast<u16>((AT_IN_KERNEL - 1 - AT_HAS_DATA_SRC) | (as_rows ? AT_IS_ROW : 0));
    sample.cpu = i % 2;
    sample.pid = 100;
    sample.tid = 100 + i % 2;
    sample.time = 1000 + 1000 * i;
    sample.ip = 0x401000 + i;
    sample.addr = 0x402000 + 8 * (i % 2);
    sample.latency = 10U << i;
    sample.period = 1000;
    sample.level = AT_LEVEL_RAM;
    sample.op = AT_OP_STORE;
    sample.access = at_access(AT_RECOVERED, 8);
    sample.extra_words = static_cast<u16>(extra.size());
    if (is_extreme && i % 3 != 0) {
      sample.period = sample.latency = (u64{1} << 63) + i % 2 * (~u64{0} >> 1);
      if (i % 3 == 1) sample.time = sample.addr = sample.ip = ~u64{0};
    }
    bytes += test::bytes_of(sample);
    for (const u64 word : extra) bytes += test::bytes_of(word);
  }
  return bytes;
}

std::string made_up_events() {
  using Kind = ProcessEvent::Kind;
  ByteWriter out;
  for (const Kind kind : {Kind::exec, Kind::mapping, Kind::fork, Kind::rename, Kind::cgroup,
                          Kind::symbol, Kind::named_range, Kind::stack, Kind::region}) {
    const ProcessEvent event{.kind = kind,
                             .pid = 100,
                             .tid = kind == Kind::fork ? 101U : 100U,
                             .parent_pid = 100,
                             .start = 0x401000,
                             .length = 0x2000,
                             .name = "main"};
    ByteWriter record;
    recording::encode_process_event(event, record);
    out.sized(record.bytes());
  }
  return std::string(as_text(out.bytes()));
}

std::string made_up_pieces(const std::string& source, bool as_rows, bool is_encoded,
                           bool is_extreme = false) {
  RunInfo info;
  info.source = source;
  info.path = "bpf";
  info.events = {"mem-loads"};
  info.latency_unit = LatencyUnit::cycles;
  info.start_time = info.start_wall_time = 1;
  info.extra.call_chains = info.extra.registers = info.extra.physical_address = !as_rows;
  info.extra.branches = as_rows ? 0 : PERF_SAMPLE_BRANCH_ANY;
  info.host.arch = "x86_64";
  info.host.line_size = 64;
  info.host.nodes = {{0, 0x10000, 1}};
  if (as_rows) info.aggregated = Grouping{.keys = {Field::page, Field::time, Field::pid}};
  Checkpoint last{.totals = {}, .settled_time = 9000};
  last.totals.kept = seed_samples;
  ByteWriter end;
  recording::encode_checkpoint(last, end);
  const std::string samples = made_up_samples(as_rows, is_extreme);
  return piece(ChunkKind::info, recording::encode_info(info)) +
         piece(plain_events, made_up_events()) +
         // So short, zstd stores a column's planes as they are.
         (is_encoded ? piece(ChunkKind::samples, encoded_samples(samples))
                     : piece(plain_samples, samples)) +
         piece(ChunkKind::warning, "a warning") + piece(ChunkKind::end, as_text(end.bytes()));
}

Seeds recording_seeds() {
  const std::string timer = made_up_pieces("timer", false, false);
  require(ask(0, framed_file(timer)).value().kept == seed_samples, "the seed can be read");
  Seeds seeds{'\0' + framed_file(timer), static_cast<char>(through_pipe) + framed_file(timer),
              '\0' + made_up_pieces("faults", true, false)};
  for (std::size_t question = 0; question < question_count(); ++question) {
    seeds.push_back(static_cast<char>(question) + timer);
    seeds.push_back(static_cast<char>(question) + made_up_pieces("pebs", false, true));
    seeds.push_back(static_cast<char>(question) + made_up_pieces("timer", false, false, true));
    seeds.push_back(static_cast<char>(question) + made_up_pieces("pebs", true, false, true));
  }
  return seeds;
}

}  // namespace

Target recording_target() { return {run_recording, recording_seeds, 8192, 1000}; }

}  // namespace fuzz
