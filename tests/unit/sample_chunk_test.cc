// One chunk of samples: what its encoder's shortcuts must keep, and what its decoder must refuse.
#include "formats/recording/sample_chunk.h"

#include <linux/perf_event.h>
#include <zstd.h>

#include <random>

#include "support/catch.h"

using namespace addrtop;

namespace {

std::string encode_chunk(recording::SampleChunkEncoder& encoder,
                         const std::vector<Sample>& samples) {
  SampleBuffer buffer;
  for (const Sample& sample : samples) buffer.add(sample, {});
  REQUIRE(encoder.add(buffer.batch()).empty());
  ByteWriter out;
  encoder.encode(out);
  return std::string(as_text(out.bytes()));
}

std::vector<Sample> decode_chunk(const std::string& payload, u32 unread_fields = 0) {
  recording::SampleChunkDecoder decoder(unread_fields);
  decoder.open(std::as_bytes(std::span(payload)));
  std::vector<Sample> samples;
  for (SampleBatch batch; !(batch = decoder.next_batch()).empty();) {
    for (const Sample* sample : batch) samples.push_back(*sample);
  }
  return samples;
}

bool are_same_bytes(const std::vector<Sample>& left, const std::vector<Sample>& right) {
  return std::ranges::equal(std::as_bytes(std::span(left)), std::as_bytes(std::span(right)));
}

// As docs/format.md has them.
void write_planes_by_hand(const std::vector<u64>& values, unsigned mask, ByteWriter& out) {
  out.varint(mask);
  for (unsigned plane = 0; plane < 8; ++plane) {
    if ((mask >> plane & 1) == 0) continue;
    std::vector<u8> bytes;
    bytes.reserve(values.size());
    for (const u64 value : values) bytes.push_back(static_cast<u8>(value >> 8 * plane));
    std::vector<std::byte> frame(ZSTD_compressBound(bytes.size()));
    frame.resize(ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 1));
    out.sized(frame);
  }
}

std::string chunk_of_column(u64 id, const std::vector<u64>& values, unsigned mask,
                            const std::optional<std::vector<u64>>& dictionary_steps = {}) {
  ByteWriter column;
  column.varint(dictionary_steps ? 3 : 1);
  if (dictionary_steps) {
    column.varint(dictionary_steps->size());
    write_planes_by_hand(*dictionary_steps, 1, column);
  }
  write_planes_by_hand(values, mask, column);
  ByteWriter chunk;
  chunk.varint(values.size());
  chunk.varint(id);
  chunk.sized(column.bytes());
  return std::string(as_text(chunk.bytes()));
}

void open_chunk(const std::string& payload) {
  recording::SampleChunkDecoder().open(std::as_bytes(std::span(payload)));
}

}  // namespace

TEST_CASE("A batch that tells its spread is stored as one that does not") {
  std::vector<Sample> samples(900);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    samples[i].addr = i;
    samples[i].pid = static_cast<u32>(i / 300);  // alike within a batch
    samples[i].page_shift = i == 750 ? 21 : 12;
  }
  recording::SampleChunkEncoder encoder;
  for (std::size_t start = 0; start < samples.size(); start += 300) {
    SampleBuffer buffer;
    for (const Sample& sample : std::span(samples).subspan(start, 300)) buffer.add(sample, {});
    Sample spread{};
    spread.page_shift = start == 600 ? 21 ^ 12 : 0;
    spread.addr = 1023;
    spread.ip = 1;  // it does not vary, though it may
    SampleBatch batch = buffer.batch();
    batch.spread = &spread;
    REQUIRE(encoder.add(batch).empty());
  }
  ByteWriter out;
  encoder.encode(out);
  CHECK(are_same_bytes(decode_chunk(std::string(as_text(out.bytes()))), samples));
}

TEST_CASE("A dictionary that overflows in any block loses no value, and serves the next chunk") {
  const std::size_t repeats = GENERATE(1U, 3U, 7U);
  recording::SampleChunkEncoder encoder;
  for (const std::size_t distinct : {2049U, 300U, 2048U, 2300U, 1U}) {
    std::vector<Sample> samples(distinct * repeats);
    SampleBuffer buffer;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      samples[i].ip = (i / repeats + distinct) * 0x9e3779b97f4a7c15;
      buffer.add(samples[i], {});
    }
    REQUIRE(encoder.add(buffer.batch()).empty());
    ByteWriter out;
    encoder.encode(out);
    CHECK(are_same_bytes(decode_chunk(std::string(as_text(out.bytes()))), samples));
  }
}

TEST_CASE("a recording's column is read from any set of planes, at any length") {
  constexpr u64 latency_id = 8;
  std::mt19937_64 random(1);
  for (unsigned mask = 0; mask < 256; ++mask) {
    u64 stored_bits = 0;
    for (unsigned plane = 0; plane < 8; ++plane)
      stored_bits |= u64{mask >> plane & 1} * 0xff << 8 * plane;
    std::vector<u64> values(mask < 4 ? 301 : mask);
    for (u64& value : values) value = random() & stored_bits;
    std::vector<u64> found;
    for (const Sample& sample : decode_chunk(chunk_of_column(latency_id, values, mask)))
      found.push_back(sample.latency);
    REQUIRE(found == values);
  }
}

TEST_CASE("a recording's chunk with one impossible sample is refused before it yields any") {
  const std::size_t place = GENERATE(0U, 127U, 128U, 299U);
  std::vector<u64> values(300);
  SECTION("an index just outside its dictionary") {
    constexpr u64 ip_id = 6;
    const unsigned mask = GENERATE(1U, 3U, 7U);
    const std::vector<u64> steps(5, 2);
    values[place] = 4;
    CHECK(decode_chunk(chunk_of_column(ip_id, values, mask, steps)).at(place).ip == 5);
    for (const u64 index : {u64{5}, u64{1} << 8 * (std::bit_width(mask) - 1) << 3}) {
      values[place] = index;
      CHECK_THROWS_AS(open_chunk(chunk_of_column(ip_id, values, mask, steps)), Malformed);
    }
  }
  SECTION("a code") {
    const auto [id, value] = GENERATE(table<u64, u64>({{1, AT_IS_ROW},
                                                       {13, AT_LEVEL_COUNT},
                                                       {15, 8},
                                                       {16, AT_MAX_EXTRA_WORDS + 1},
                                                       {18, 64},
                                                       {19, 128}}));
    CHECK_NOTHROW(open_chunk(chunk_of_column(id, values, 3)));
    values[place] = value;
    CHECK_THROWS_AS(open_chunk(chunk_of_column(id, values, 3)), Malformed);
  }
}

TEST_CASE("in a recording, a sample without a data source gets no other's level") {
  std::mt19937_64 random(1);
  std::vector<Sample> samples(1000);
  for (Sample& sample : samples) {
    if (random() % 2 == 0) continue;
    sample.flags = AT_HAS_DATA_SRC;
    sample.data_src = PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, L2);
    sample.level = AT_LEVEL_L2;
    sample.op = AT_OP_LOAD;
  }
  recording::SampleChunkEncoder encoder;
  CHECK(are_same_bytes(decode_chunk(encode_chunk(encoder, samples)), samples));
}

TEST_CASE("a recording's column that turns from noise to a pattern becomes small again") {
  std::mt19937_64 random(1);
  std::vector<Sample> samples(4000);
  for (Sample& sample : samples) sample.latency = random() % 8;
  recording::SampleChunkEncoder encoder;
  std::string payload = encode_chunk(encoder, samples);
  CHECK(are_same_bytes(decode_chunk(payload), samples));
  CHECK(payload.size() < samples.size() * 3 / 8 + 150);

  for (std::size_t i = 0; i < samples.size(); ++i) samples[i].latency = i % 200;
  for (int chunk = 0; chunk < 16; ++chunk) {
    payload = encode_chunk(encoder, samples);
    REQUIRE(are_same_bytes(decode_chunk(payload), samples));
  }
  CHECK(payload.size() < 400);
}

TEST_CASE("a decoder leaves out the fields that nobody reads, and no other") {
  std::vector<Sample> samples(300);
  for (u32 i = 0; i < samples.size(); ++i) {
    Sample& sample = samples[i];
    sample.ip = sample.addr = sample.time = sample.pid = sample.tid = sample.cgroup = i + 1;
    sample.cpu = static_cast<u16>(i);
  }
  recording::SampleChunkEncoder encoder;
  const std::string payload = encode_chunk(encoder, samples);
  for (Sample& sample : samples) sample.ip = sample.cpu = 0;
  CHECK(are_same_bytes(decode_chunk(payload, AT_HAS_IP | AT_HAS_CPU), samples));
  for (Sample& sample : samples) sample.tid = sample.cgroup = 0;
  CHECK(are_same_bytes(decode_chunk(payload, AT_HAS_IP | AT_HAS_CPU | AT_HAS_TID | AT_HAS_CGROUP),
                       samples));
}
