#include "formats/recording/sample_chunk.h"

#include "bpf/data_source.h"

namespace addrtop::recording {
namespace {

constexpr u64 max_samples = u64{1} << 18;
constexpr std::size_t max_extra_words = std::size_t{1} << 22;
constexpr std::size_t max_varint_size = 10;

struct Column {
  u64 id;  // stored in recordings
  Encoding encoding;
  void (*gather)(std::span<const Sample>, std::span<u64>);
  void (*scatter)(std::span<const u64>, std::span<Sample* const>);
};

template <auto member>
constexpr Column column(u64 id, Encoding encoding) {
  using Value = std::remove_reference_t<decltype(Sample{}.*member)>;
  return {id, encoding,
          [](std::span<const Sample> samples, std::span<u64> values) {
            for (std::size_t i = 0; i < samples.size(); ++i) values[i] = samples[i].*member;
          },
          [](std::span<const u64> values, std::span<Sample* const> samples) {
            for (std::size_t i = 0; i < samples.size(); ++i) {
              samples[i]->*member = static_cast<Value>(values[i]);
            }
          }};
}

constexpr u64 extra_count_id = 16;
constexpr u64 extra_words_id = 17;

constexpr std::array columns{
    column<&Sample::flags>(1, Encoding::dictionary),
    column<&Sample::time>(2, Encoding::delta),
    column<&Sample::pid>(3, Encoding::dictionary),
    column<&Sample::tid>(4, Encoding::dictionary),
    column<&Sample::cpu>(5, Encoding::plain),
    column<&Sample::ip>(6, Encoding::dictionary),
    column<&Sample::addr>(7, Encoding::delta),
    column<&Sample::latency>(8, Encoding::plain),
    column<&Sample::data_src>(9, Encoding::dictionary),
    column<&Sample::period>(10, Encoding::dictionary),
    column<&Sample::cgroup>(11, Encoding::dictionary),
    column<&Sample::event>(12, Encoding::plain),
    column<&Sample::level>(13, Encoding::plain),
    column<&Sample::op>(14, Encoding::plain),
    column<&Sample::fault>(15, Encoding::plain),
    column<&Sample::extra_words>(extra_count_id, Encoding::plain),
    column<&Sample::page_shift>(18, Encoding::plain),
    column<&Sample::access>(19, Encoding::plain),
};

constexpr std::size_t known_ids = 20;

void check_and_complete(Sample& sample) {
  if (has(sample, AT_HAS_DATA_SRC)) at_set_data_src(&sample, sample.data_src);
  if (sample.level >= AT_LEVEL_COUNT || sample.page_shift >= 64 || sample.fault >= 8 ||
      at_recovery_of(&sample) >= AT_RECOVERY_COUNT) {
    throw Malformed("a sample has an impossible value");
  }
  if (has(sample, AT_IS_ROW) && (sample.extra_words < row_extra_words ||
                                 extra_words(sample)[0] != at_extra_header(AT_EXTRA_ROW, 2))) {
    throw Malformed("a row has no count");
  }
}

}  // namespace

SampleChunkEncoder::SampleChunkEncoder() { samples_.reserve(chunk_samples); }

void SampleChunkEncoder::encode(ByteWriter& out) {
  out.varint(samples_.size());
  values_.resize(samples_.size());
  for (const Column& column : columns) {
    column.gather(samples_, values_);
    column_.clear();
    column_encoder_.encode(values_, column.encoding, column_);
    out.varint(column.id);
    out.sized(column_.bytes());
  }
  if (extra_.size() != 0) {
    out.varint(extra_words_id);
    out.sized(compressor_.compress(extra_.bytes()));
  }
  samples_.clear();
  extra_.clear();
}

SampleBatch SampleChunkDecoder::decode(Bytes payload) {
  ByteReader in(payload);
  const u64 count = in.varint();
  if (count > max_samples) throw Malformed("a chunk has too many samples");
  std::array<Bytes, known_ids> stored{};
  while (!in.empty()) {
    const u64 id = in.varint();
    const Bytes encoded = in.sized();
    if (id < stored.size()) stored.at(id) = encoded;
  }

  values_.resize(count);
  place_samples(stored[extra_count_id]);
  for (const Column& column : columns) {
    if (stored.at(column.id).empty()) continue;
    column_decoder_.decode(stored.at(column.id), values_);
    column.scatter(values_, samples_);
  }
  read_extra_words(stored[extra_words_id]);
  for (Sample* sample : samples_) check_and_complete(*sample);
  return {samples_.data(), samples_.size()};
}

void SampleChunkDecoder::place_samples(Bytes extra_counts) {
  std::ranges::fill(values_, 0);
  if (!extra_counts.empty()) column_decoder_.decode(extra_counts, values_);
  std::size_t extra = 0;
  for (const u64 words : values_) {
    extra += words;
    if (words > AT_MAX_EXTRA_WORDS || extra > max_extra_words) {
      throw Malformed("a chunk has too many extra words");
    }
  }
  words_.assign(values_.size() * sample_words + extra, 0);
  samples_.resize(values_.size());
  u64* next = words_.data();
  for (std::size_t i = 0; i < samples_.size(); ++i) {
    samples_[i] = reinterpret_cast<Sample*>(next);
    next += sample_words + values_[i];
  }
}

void SampleChunkDecoder::read_extra_words(Bytes frame) {
  const std::size_t count = words_.size() - samples_.size() * sample_words;
  if (count == 0) return;
  ByteReader in(decompressor_.decompress(frame, count * max_varint_size));
  for (Sample* sample : samples_) {
    for (u64& word : std::span(reinterpret_cast<u64*>(sample + 1), sample->extra_words)) {
      word = in.varint();
    }
  }
}

}  // namespace addrtop::recording
