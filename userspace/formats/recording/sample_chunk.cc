#include "formats/recording/sample_chunk.h"

#include <bit>

namespace addrtop::recording {
namespace {

constexpr u64 max_samples = u64{1} << 18;
constexpr std::size_t max_extra_words = std::size_t{1} << 22;
constexpr std::size_t max_varint_size = 10;

// So many samples stay in the first-level cache while each column passes over them.
constexpr std::size_t block_samples = 128;

struct Column {
  u64 id;  // stored in recordings
  Encoding encoding;
  u64 (*get)(const Sample&);
  void (*gather)(SampleBatch, u64*);
  void (*scatter)(const u64*, std::span<Sample* const>);
};

template <auto member, bool follows_from_data_src = false>
constexpr Column column(u64 id, Encoding encoding) {
  using Value = std::remove_reference_t<decltype(Sample{}.*member)>;
  return {id, encoding, [](const Sample& sample) -> u64 { return sample.*member; },
          [](SampleBatch samples, u64* values) {
            for (const Sample* sample : samples) {
              // A reader works it out again, and so gains from a better decoder.
              const bool is_derived = follows_from_data_src && has(*sample, AT_HAS_DATA_SRC);
              *values++ = is_derived ? 0 : sample->*member;
            }
          },
          [](const u64* values, std::span<Sample* const> samples) {
            for (Sample* sample : samples) sample->*member = static_cast<Value>(*values++);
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
    column<&Sample::level, true>(13, Encoding::plain),
    column<&Sample::op, true>(14, Encoding::plain),
    column<&Sample::fault>(15, Encoding::plain),
    column<&Sample::extra_words>(extra_count_id, Encoding::plain),
    column<&Sample::page_shift>(18, Encoding::plain),
    column<&Sample::access>(19, Encoding::plain),
};

constexpr std::size_t known_ids = 20;
constexpr auto extra_count_column = static_cast<std::size_t>(
    std::ranges::find(columns, extra_count_id, &Column::id) - columns.begin());

// Each bit is set where some sample differs from `first`.
Sample differences_from(const Sample& first, SampleBatch block) {
  using Words = std::array<u64, sample_words>;
  const auto expected = std::bit_cast<Words>(first);
  Words differences{};
  for (const Sample* sample : block) {
    const auto* words = reinterpret_cast<const u64*>(sample);
    for (std::size_t i = 0; i < sample_words; ++i) differences[i] |= words[i] ^ expected[i];
  }
  return std::bit_cast<Sample>(differences);
}

u64 stored_value(const Column& column, const Sample& sample) {
  u64 value = 0;
  column.gather(std::array{&sample}, &value);
  return value;
}

void check_codes(const Sample& sample) {
  if (sample.level >= AT_LEVEL_COUNT || sample.page_shift >= 64 || sample.fault >= 8 ||
      at_recovery_of(&sample) >= AT_RECOVERY_COUNT) {
    throw Malformed("a sample has an impossible value");
  }
  if (has(sample, AT_IS_ROW) && sample.extra_words < row_extra_words) {
    throw Malformed("a row has no count");
  }
}

}  // namespace

SampleChunkEncoder::SampleChunkEncoder() : values_(columns.size()), varies_(columns.size()) {}

SampleBatch SampleChunkEncoder::add(SampleBatch batch) {
  while (!batch.empty() && !full()) {
    const std::size_t size = std::min({batch.size(), block_samples, chunk_samples - count_});
    add_block(batch.first(size));
    batch = batch.subspan(size);
  }
  return batch;
}

void SampleChunkEncoder::add_block(SampleBatch block) {
  if (count_ == 0) first_ = *block[0];
  Sample differences = differences_from(first_, block);
  if (has(differences, AT_HAS_DATA_SRC)) differences.level = differences.op = 1;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const Column& column = columns[index];
    if (!varies_[index] && column.get(differences) != 0) {
      varies_[index] = true;
      values_[index].resize(chunk_samples);
      std::fill_n(values_[index].begin(), count_, stored_value(column, first_));
    }
    if (varies_[index]) column.gather(block, &values_[index][count_]);
  }
  count_ += block.size();
  if ((first_.extra_words | differences.extra_words) == 0) return;
  for (const Sample* sample : block) {
    for (const u64 word : extra_words(*sample)) extra_.varint(word);
  }
}

void SampleChunkEncoder::encode(ByteWriter& out) {
  out.varint(count_);
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const Column& column = columns[index];
    u64 constant = stored_value(column, first_);
    column_.clear();
    column_encoder_.encode(
        varies_[index] ? std::span(values_[index]).first(count_) : std::span(&constant, 1),
        column.encoding, column_);
    out.varint(column.id);
    out.sized(column_.bytes());
    varies_[index] = false;
  }
  if (extra_.size() != 0) {
    out.varint(extra_words_id);
    out.sized(compressor_.compress(extra_.bytes()));
  }
  count_ = 0;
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

  read_columns(stored, count);
  place_samples(count);
  fill_samples();
  read_extra_words(stored[extra_words_id]);
  return {samples_.data(), samples_.size()};
}

void SampleChunkDecoder::read_columns(std::span<const Bytes> stored, std::size_t count) {
  values_.resize(columns.size());
  varies_.assign(columns.size(), false);
  constants_ = {};
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const Bytes encoded = stored[columns[index].id];
    if (encoded.empty()) continue;
    varies_[index] = !is_constant(encoded);
    std::vector<u64>& values = values_[index];
    values.resize(varies_[index] ? count : 1);
    column_decoder_.decode(encoded, values);
    if (!varies_[index]) columns[index].scatter(values.data(), std::array{&constants_});
  }
}

void SampleChunkDecoder::place_samples(std::size_t count) {
  const auto extra_of = [this](std::size_t sample) -> u64 {
    return varies_[extra_count_column] ? values_[extra_count_column][sample]
                                       : constants_.extra_words;
  };
  extra_count_ = 0;
  for (std::size_t i = 0; i < count; ++i) {
    extra_count_ += extra_of(i);
    if (extra_of(i) > AT_MAX_EXTRA_WORDS || extra_count_ > max_extra_words) {
      throw Malformed("a chunk has too many extra words");
    }
  }
  words_.resize(std::max(words_.size(), count * sample_words + extra_count_));
  samples_.resize(count);
  u64* next = words_.data();
  for (std::size_t i = 0; i < count; ++i) {
    samples_[i] = reinterpret_cast<Sample*>(next);
    next += sample_words + extra_of(i);
  }
}

void SampleChunkDecoder::fill_samples() {
  for (std::size_t start = 0; start < samples_.size(); start += block_samples) {
    const auto block =
        std::span(samples_).subspan(start, std::min(block_samples, samples_.size() - start));
    for (Sample* sample : block) *sample = constants_;
    for (std::size_t index = 0; index < columns.size(); ++index) {
      if (varies_[index]) columns[index].scatter(&values_[index][start], block);
    }
    for (Sample* sample : block) {
      if (has(*sample, AT_HAS_DATA_SRC)) data_sources_.decode(*sample);
      check_codes(*sample);
    }
  }
}

void SampleChunkDecoder::read_extra_words(Bytes frame) {
  if (extra_count_ == 0) return;
  ByteReader in(decompressor_.decompress(frame, extra_count_ * max_varint_size));
  for (Sample* sample : samples_) {
    for (u64& word : std::span(reinterpret_cast<u64*>(sample + 1), sample->extra_words)) {
      word = in.varint();
    }
    if (has(*sample, AT_IS_ROW) && extra_words(*sample)[0] != at_extra_header(AT_EXTRA_ROW, 2)) {
      throw Malformed("a row has no count");
    }
  }
}

}  // namespace addrtop::recording
