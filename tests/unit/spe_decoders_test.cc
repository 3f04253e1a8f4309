// The SPE parser, natively and in the kernel, against published excerpts and generated records.
#include <random>

#include "capture/delivery/spe_feeder.h"
#include "formats/spe/decoder.h"
#include "support/addrtop.h"
#include "support/spe_data.h"

using namespace test;

namespace {

using addrtop::u32;
using addrtop::u64;

addrtop::Bytes view(const std::string& bytes) { return std::as_bytes(std::span(bytes)); }

Row describe(const at_spe_parser& record) {
  const auto cell = [&record](at_spe_field field, bool in_hex) {
    if (!at_spe_has(&record, field)) return std::string("-");
    return in_hex ? hex(at_spe_address(&record, field)) : std::to_string(record.values[field]);
  };
  const std::map<unsigned, std::string> names{
      {1, "RETIRED"}, {2, "L1D-ACCESS"}, {4, "TLB-ACCESS"}, {6, "NOT-TAKEN"}};
  std::string events;
  for (unsigned bit = 0; bit < 64; ++bit) {
    if ((record.values[AT_SPE_EVENTS] >> bit & 1) != 0) events += "," + names.at(bit);
  }
  const std::map<u64, std::string> operations{{0x100, "LD GP-REG"}, {0x201, "B COND"}};
  const char* const timed_end = at_spe_has(&record, AT_SPE_TIMESTAMP) ? "TS" : "none";
  return {{"pc", cell(AT_SPE_PC, true)},
          {"el", "el" + std::to_string(record.values[AT_SPE_PC] >> 61 & 3)},
          {"op", operations.at(record.values[AT_SPE_OPERATION])},
          {"events", events.substr(1)},
          {"lat_tot", cell(AT_SPE_TOTAL_LATENCY, false)},
          {"lat_issue", cell(AT_SPE_ISSUE_LATENCY, false)},
          {"lat_xlat", cell(AT_SPE_TRANSLATION_LATENCY, false)},
          {"va", cell(AT_SPE_DATA_ADDR, true)},
          {"pa", cell(AT_SPE_PHYS_ADDR, true)},
          {"tgt", cell(AT_SPE_BRANCH_TARGET, true)},
          {"context", cell(AT_SPE_CONTEXT_EL2, true)},
          {"data_source", cell(AT_SPE_SOURCE, false)},
          {"ts", cell(AT_SPE_TIMESTAMP, false)},
          {"end", at_spe_has(&record, AT_SPE_END) ? "END" : timed_end}};
}

struct Collector final : addrtop::Sink {
  // Every byte of each sample, and the facts of it that the generator knows.
  std::vector<std::string> bytes;
  std::vector<std::vector<u64>> facts;
  std::map<std::pair<u32, u64>, std::pair<u64, u64>> by_tid_and_page;
  std::size_t rows = 0;

  void on_samples(addrtop::SampleBatch batch) override {
    for (const addrtop::Sample* sample : batch) {
      bytes.emplace_back(reinterpret_cast<const char*>(sample),
                         sizeof *sample + sample->extra_words * sizeof(u64));
      facts.push_back({sample->time, sample->pid, sample->tid, sample->cpu, sample->ip,
                       sample->addr, sample->latency, sample->op, sample->period});
      for (const auto kind :
           {AT_EXTRA_PHYS_ADDR, AT_EXTRA_ISSUE_LATENCY, AT_EXTRA_TRANSLATION_LATENCY}) {
        for (const u64 word : addrtop::extra_block(*sample, kind)) facts.back().push_back(word);
      }
      auto& [count, latency] = by_tid_and_page[{sample->tid, sample->addr / 4096}];
      count += addrtop::count_of(*sample);
      latency += addrtop::latency_sum_of(*sample);
      if (addrtop::has(*sample, AT_IS_ROW)) ++rows;
    }
  }
};

// Three threads take turns on CPU 3, more often than the program is told at once. Some records
// name a fourth, which shares a slot with the first and is renamed halfway.
struct Scene {
  static constexpr std::size_t count = 12'000;
  static constexpr std::size_t records_per_turn = 7;
  static constexpr u32 named_tid = 100 + AT_SPE_THREAD_SLOTS;
  static constexpr std::int64_t clock_offset = -12345;

  std::vector<SpeRecord> records = varied_spe_records(count);
  addrtop::spe::Tasks tasks;
  addrtop::ExtraState extra{.physical_address = true, .latencies = true};
  addrtop::spe::Chunk chunk{.cpu = 3,
                            .period = spe_period,
                            .midr = neoverse_n1,
                            .clock = {spe_zero, 0, 0, clock_offset, spe_mult, spe_shift}};

  Scene() {
    rename(named_tid, time(count / 2), "wanted");
    rename(named_tid, 0, "other");
    rename(101, 0, "wanted");
    for (std::size_t i = 0; i < count; ++i) {
      if (i % records_per_turn == 0) tasks.add_turn(3, time(i), {tid(i) + 1000, tid(i)});
      if (i % records_per_turn == 5) records[i].context = named_tid;
    }
  }

  void rename(u32 thread, u64 when, const std::string& name) {
    tasks.apply({.kind = addrtop::ProcessEvent::Kind::rename,
                 .time = when,
                 .pid = thread + 1000,
                 .tid = thread,
                 .name = name});
  }
  [[nodiscard]] u64 time(std::size_t i) const {
    return ns_of_tick(records[i].tick.value()) + static_cast<u64>(clock_offset);
  }
  [[nodiscard]] u32 tid(std::size_t i) const {
    return records[i].context.value_or(100 + i / records_per_turn % 3);
  }
  [[nodiscard]] bool is_wanted(std::size_t i) const {
    return tid(i) == 101 || (tid(i) == named_tid && i >= count / 2);
  }

  [[nodiscard]] std::vector<std::vector<u64>> truth(bool filtered) const {
    std::vector<std::vector<u64>> facts;
    for (std::size_t i = 0; i < count; ++i) {
      const SpeRecord& record = records[i];
      if (!record.is_access() || (filtered && (record.latency < 200 || !is_wanted(i)))) continue;
      facts.push_back({time(i), tid(i) + 1000, tid(i), 3, record.ip, record.addr, record.latency,
                       record.kind == SpeRecord::Kind::load ? 1U : 2U, spe_period, record.physical,
                       record.issue_latency, record.translation_latency});
    }
    return facts;
  }
};

struct Decoded {
  Collector samples;
  addrtop::Totals totals;
  u64 damaged_packets = 0;
};

Decoded natively(Scene& scene, const std::string& bytes) {
  addrtop::spe::Decoder decoder(scene.tasks, scene.extra);
  addrtop::SampleBuffer buffer;
  addrtop::spe::Decoder::Stream stream;
  decoder.decode_part(stream, scene.chunk, view(bytes), buffer);
  decoder.end(stream);
  Decoded decoded;
  decoded.samples.on_samples(buffer.batch());
  decoded.totals.filtered = decoder.filtered();
  decoded.totals.kept = buffer.size();
  decoded.totals.lost = decoder.damage().records;
  decoded.damaged_packets = decoder.damage().packets;
  return decoded;
}

Decoded in_kernel(Scene& scene, const std::string& bytes,
                  const addrtop::FilterRequest& request = {},
                  const std::optional<addrtop::Grouping>& grouping = {}) {
  addrtop::RunInfo run;
  run.latency_unit = addrtop::LatencyUnit::cycles;
  addrtop::KernelPipeline pipeline({.grouping = grouping, .ring_size = 4096},
                                   addrtop::Filter(request, run),
                                   {.programs = {addrtop::Program::spe}, .lanes = {0}});
  addrtop::SpeFeeder feeder(pipeline, scene.tasks, scene.extra);
  Decoded decoded;
  feeder.decode(scene.chunk, view(bytes), decoded.samples);
  pipeline.drain_everything(decoded.samples);
  decoded.totals = pipeline.totals();
  decoded.damaged_packets = feeder.damage().packets;
  return decoded;
}

}  // namespace

TEST_CASE("SPE: the parser finds the packets that perf finds in the excerpts") {
  NEEDS_CAPTURES();
  for (const std::string name :
       {"spe-load-branch-el2", "spe-load-physaddr", "spe-branch-end-packet"}) {
    const std::string bytes = read_file(capture(name + ".spe"));
    const std::string readable = bytes + std::string(AT_SPE_MAX_PACKET, '\0');
    at_spe_parser parser{};
    std::vector<Row> records;
    for (std::size_t used = 0; used < bytes.size();) {
      const auto packet = at_spe_read_packet(reinterpret_cast<const __u8*>(&readable[used]), used);
      used += packet.length;
      if (!at_spe_add_packet(&parser, packet.field, packet.payload)) continue;
      records.push_back(describe(parser));
      at_spe_next_record(&parser);
    }
    if (parser.present != 0) records.push_back(describe(parser));
    CHECK(json(records) == json(parse_table(read_file(capture(name + ".expected.tsv")), '\t')));
    CHECK(parser.damaged_packets == 0);
  }
}

TEST_CASE("SPE: both decoders give the generated samples") {
  Scene scene;
  const std::string bytes = spe_bytes(scene.records);
  const Decoded native = natively(scene, bytes);
  CHECK((native.samples.facts == scene.truth(false)));
  CHECK(native.totals.seen() == Scene::count);

  NEEDS_ROOT();
  const Decoded kernel = in_kernel(scene, bytes);
  CHECK((kernel.samples.bytes == native.samples.bytes));
  CHECK(kernel.totals.seen() == Scene::count);
  CHECK(kernel.totals.lost == 0);
}

TEST_CASE("SPE: the kernel filters and aggregates", "[live]") {
  NEEDS_ROOT();
  Scene scene;
  const std::string bytes = spe_bytes(scene.records);
  const addrtop::FilterRequest request{addrtop::Latency{200}, "comm == \"wanted\""};
  const auto truth = scene.truth(true);
  const Decoded plain = in_kernel(scene, bytes, request);
  CHECK((plain.samples.facts == truth));
  CHECK(plain.totals.filtered == Scene::count - truth.size());

  Collector expected;
  for (const auto& facts : truth) {
    auto& [count, latency] = expected.by_tid_and_page[{facts[2], facts[5] / 4096}];
    ++count;
    latency += facts[6];
  }
  const Decoded rows = in_kernel(scene, bytes, request,
                                 addrtop::Grouping{{addrtop::Field::tid, addrtop::Field::page}});
  CHECK(rows.samples.by_tid_and_page == expected.by_tid_and_page);
  CHECK(rows.samples.rows != 0);
  CHECK(rows.totals.kept == truth.size());
}

TEST_CASE("SPE: a bad header never makes a wrong sample") {
  Scene scene;
  std::string bytes;
  std::mt19937 random(2);
  std::size_t damaged = 0;
  for (std::size_t i = 0; i < Scene::count; ++i) {
    std::string record = scene.records[i].bytes();
    if (i % 10 == 0) {
      // The first packet's header, the second's, or the last's.
      record[std::array<std::size_t, 3>{0, 9, record.size() - 9}[random() % 3]] = '\xff';
      ++damaged;
    }
    bytes += record;
  }
  const Decoded native = natively(scene, bytes);
  CHECK(std::ranges::includes(scene.truth(false), native.samples.facts));
  CHECK(native.damaged_packets >= damaged);
  CHECK(native.totals.lost >= damaged);
  // A record whose end is damaged takes the next one with it.
  CHECK(native.totals.kept + native.totals.filtered >= Scene::count - 2 * damaged);

  NEEDS_ROOT();
  for (int i = 0; i < 100'000; ++i) bytes += static_cast<char>(random());
  const Decoded with_noise = natively(scene, bytes);
  const Decoded kernel = in_kernel(scene, bytes);
  CHECK((kernel.samples.bytes == with_noise.samples.bytes));
  CHECK(kernel.totals.lost == with_noise.totals.lost);
  CHECK(kernel.totals.filtered == with_noise.totals.filtered);
  CHECK(kernel.damaged_packets == with_noise.damaged_packets);
}

TEST_CASE("SPE: the native shortcuts agree with parsing packet by packet, on damaged data too") {
  Scene scene;
  scene.records.resize(2000);
  std::string bytes = spe_bytes(scene.records);
  std::mt19937 random(1);
  for (std::size_t place = 0; place < bytes.size(); place += random() % 200) {
    if (random() % 8 == 0) {
      bytes.insert(place, random() % 40, '\0');
    } else {
      bytes[place] = static_cast<char>(random());
    }
  }
  // With less than a packet's room at hand, the decoder takes none of them.
  addrtop::spe::Decoder decoder(scene.tasks, scene.extra);
  addrtop::spe::Decoder::Stream stream;
  addrtop::SampleBuffer buffer;
  addrtop::spe::Chunk chunk = scene.chunk;
  for (; chunk.position < bytes.size(); chunk.position += 8)
    decoder.decode_part(stream, chunk, view(bytes.substr(chunk.position, 8)), buffer);
  decoder.end(stream);
  Collector slowly;
  slowly.on_samples(buffer.batch());

  const Decoded quickly = natively(scene, bytes);
  CHECK((quickly.samples.bytes == slowly.bytes));
  CHECK(quickly.totals.filtered == decoder.filtered());
  CHECK(quickly.totals.lost == decoder.damage().records);
  CHECK(quickly.damaged_packets == decoder.damage().packets);
  CHECK(quickly.totals.kept > 500);
  CHECK(quickly.totals.lost > 100);
}
