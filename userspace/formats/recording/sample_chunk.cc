#include "formats/recording/sample_chunk.h"

#include <bit>

#include "formats/read_limits.h"

namespace addrtop::recording {
namespace {

constexpr ReadLimit samples_of_chunk{u64{1} << 18, "samples in a chunk"};
constexpr ReadLimit extra_words_of_chunk{u64{1} << 22, "extra words in a chunk"};
constexpr ReadLimit extra_words_of_sample{AT_MAX_EXTRA_WORDS, "extra words in a sample"};
constexpr std::size_t max_varint_size = 10;

struct Column {
  u64 id;  // stored in recordings
  Encoding encoding;
  u64 (*get)(const Sample&);
  void (*gather)(SampleBatch, u64*);
  void (*gather_deltas)(SampleBatch, DeltaColumn&);
  void (*set)(Sample&, u64);
  void (*scatter)(ColumnDecoder&, std::span<Sample* const>);
};

template <auto member, bool follows_from_data_src = false>
constexpr Column column(u64 id, Encoding encoding) {
  using Value = std::remove_reference_t<decltype(Sample{}.*member)>;
  return {id,
          encoding,
          [](const Sample& sample) -> u64 { return sample.*member; },
          [](SampleBatch samples, u64* values) {
            for (const Sample* sample : samples) {
              // A reader works it out again, and so gains from a better decoder.
              const bool is_derived = follows_from_data_src && has(*sample, AT_HAS_DATA_SRC);
              *values++ = is_derived ? 0 : sample->*member;
            }
          },
          [](SampleBatch samples, DeltaColumn& deltas) {
            deltas.add(samples.size(),
                       [samples](std::size_t i) -> u64 { return samples[i]->*member; });
          },
          [](Sample& sample, u64 value) { sample.*member = static_cast<Value>(value); },
          [](ColumnDecoder& values, std::span<Sample* const> samples) {
            values.read(samples.size(), [samples](std::size_t i, u64 value) {
              samples[i]->*member = static_cast<Value>(value);
            });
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

// Each bit is set where some sample may differ from `first`, or where `known` has it.
Sample differences_from(const Sample& first, SampleBatch block, Sample known) {
  if (block.spread != nullptr) {
    add_differences(known, *block.spread, {});
    block = block.first(1);
  }
  for (const Sample* sample : block) add_differences(known, first, *sample);
  return known;
}

u64 stored_value(const Column& column, const Sample& sample) {
  u64 value = 0;
  column.gather(std::array{&sample}, &value);
  return value;
}

// Whether check_codes() looks at the column.
bool holds_codes(const Column& column) {
  Sample codes{};
  codes.flags = codes.extra_words = 1;
  codes.level = codes.fault = codes.page_shift = codes.access = 1;
  return column.get(codes) != 0;
}

void check_codes(const Sample& sample) {
  const bool has_stored_level = !has(sample, AT_HAS_DATA_SRC);
  if ((has_stored_level && sample.level >= AT_LEVEL_COUNT) || sample.page_shift >= 64 ||
      sample.fault >= 8 || sample.access >= 128) {
    throw Malformed("a sample has an impossible value");
  }
  if (has(sample, AT_IS_ROW) &&
      (sample.extra_words < row_extra_words ||
       extra_words(sample)[0] != at_extra_header(AT_EXTRA_ROW, 2) || count_of(sample) == 0)) {
    throw Malformed("a row has no count");
  }
}

}  // namespace

SampleChunkEncoder::SampleChunkEncoder() {
  for (const Column& column : columns) encoders_.emplace_back(column.encoding);
  varying_.reserve(columns.size());
}

SampleBatch SampleChunkEncoder::add(SampleBatch batch) {
  while (!batch.empty() && !full()) {
    const std::size_t size = std::min({batch.size(), most_at_once, chunk_samples - count_});
    SampleBatch block = batch.first(size);
    SampleBatch rest = batch.subspan(size);
    block.spread = rest.spread = batch.spread;
    add_block(block);
    batch = rest;
  }
  return batch;
}

// Gives values to the columns that have been constant so far, and are no longer.
void SampleChunkEncoder::start_columns(Sample differences) {
  if (has(differences, AT_HAS_DATA_SRC)) differences.level = differences.op = 1;
  known_differences_ = differences;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const Column& column = columns[index];
    if (column.get(differences) == 0 || std::ranges::count(varying_, index) != 0) continue;
    varying_.push_back(index);
    const u64 constant = stored_value(column, first_);
    std::array<u64, most_at_once> values;
    for (std::size_t done = 0; done < count_; done += values.size()) {
      values.fill(constant);
      encoders_[index].add(std::span(values).first(std::min(values.size(), count_ - done)));
    }
  }
  for (const std::size_t index : varying_) columns[index].set(known_differences_, ~u64{0});
}

void SampleChunkEncoder::add_block(SampleBatch block) {
  if (count_ == 0) first_ = *block[0];
  const Sample differences = differences_from(first_, block, known_differences_);
  if (std::memcmp(&differences, &known_differences_, sizeof differences) != 0)
    start_columns(differences);
  for (const std::size_t index : varying_) {
    const Column& column = columns[index];
    if (column.encoding == Encoding::delta) {
      column.gather_deltas(block, encoders_[index].deltas());
    } else {
      std::array<u64, most_at_once> values;
      column.gather(block, values.data());
      encoders_[index].add(std::span(values).first(block.size()));
    }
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
    column_.clear();
    if (std::ranges::count(varying_, index) == 0) {
      write_constant_column(stored_value(column, first_), column_);
    } else {
      encoders_[index].write(plane_compressor_, column_);
    }
    out.varint(column.id);
    out.sized(column_.bytes());
  }
  if (extra_.size() != 0) {
    out.varint(extra_words_id);
    out.sized(compressor_.compress(extra_.bytes()));
  }
  count_ = 0;
  varying_.clear();
  known_differences_ = {};
  extra_.clear();
}

SampleChunkDecoder::SampleChunkDecoder(u32 unread_fields) {
  unread_.ip = (unread_fields & AT_HAS_IP) != 0 ? 1 : 0;
  unread_.tid = (unread_fields & AT_HAS_TID) != 0 ? 1 : 0;
  unread_.cpu = (unread_fields & AT_HAS_CPU) != 0 ? 1 : 0;
  unread_.cgroup = (unread_fields & AT_HAS_CGROUP) != 0 ? 1 : 0;
}

void SampleChunkDecoder::open(Bytes payload) {
  ByteReader in(payload);
  const u64 count = in.varint();
  samples_of_chunk.check(count);
  std::array<Bytes, known_ids> stored{};
  while (!in.empty()) {
    const u64 id = in.varint();
    const Bytes encoded = in.sized();
    if (id < stored.size()) stored.at(id) = encoded;
  }

  count_ = count;
  open_columns(stored);
  read_extra_words(stored[extra_words_id]);
  rewind();
  check_samples();
  rewind();
}

void SampleChunkDecoder::open_columns(std::span<const Bytes> stored) {
  columns_.resize(columns.size());
  constants_ = {};
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const bool is_read = columns[index].get(unread_) == 0;
    columns_[index].open(is_read ? stored[columns[index].id] : Bytes(), count_, decompressor_);
    if (const auto value = columns_[index].constant()) columns[index].set(constants_, *value);
  }
}

void SampleChunkDecoder::read_extra_words(Bytes frame) {
  ColumnDecoder& counts = columns_[extra_count_column];
  u64 total = count_ * constants_.extra_words;
  u64 most = count_ == 0 ? 0 : constants_.extra_words;
  for (std::size_t start = 0; !counts.constant() && start < count_; start += block_samples) {
    counts.read(std::min(block_samples, count_ - start), [&](std::size_t, u64 words) {
      total += words;
      most = std::max(most, words);
    });
  }
  extra_words_of_sample.check(most);
  extra_words_of_chunk.check(total);
  block_words_.resize(
      std::max<std::size_t>(block_words_.size(), block_samples * (sample_words + most)));
  extra_.resize(total);
  if (total == 0) return;
  ByteReader in(decompressor_.decompress(frame, extra_words_of_chunk.most * max_varint_size));
  for (u64& word : extra_) word = in.varint();
}

void SampleChunkDecoder::check_samples() {
  bool are_alike = !has(constants_, AT_IS_ROW);
  for (std::size_t index = 0; index < columns.size(); ++index) {
    if (holds_codes(columns[index]) && !columns_[index].constant()) are_alike = false;
  }
  represented_ = count_;
  while (samples_made_ < count_) {
    for (const Sample* sample : make_block(true)) {
      check_codes(*sample);
      if (has(*sample, AT_IS_ROW)) counted_samples.add(represented_, count_of(*sample) - 1);
    }
    if (are_alike) break;
  }
}

void SampleChunkDecoder::rewind() {
  samples_made_ = extra_used_ = 0;
  for (ColumnDecoder& column : columns_) column.rewind();
}

std::span<Sample* const> SampleChunkDecoder::next_batch() {
  if (samples_made_ == count_) return {};
  const auto block = make_block(false);
  for (Sample* sample : block) {
    if (has(*sample, AT_HAS_DATA_SRC)) data_sources_.decode(*sample);
  }
  return block;
}

std::span<Sample* const> SampleChunkDecoder::make_block(bool is_for_checking) {
  const auto block = std::span(block_).first(std::min(block_samples, count_ - samples_made_));
  if (samples_made_ == 0 || !extra_.empty()) {
    place_block(block);
  } else {
    const u8 level = constants_.level;
    const u8 op = constants_.op;
    // The last block's places and constants still hold, but for what its data sources gave.
    for (Sample* sample : block) {
      sample->level = level;
      sample->op = op;
    }
  }
  samples_made_ += block.size();
  for (std::size_t index = 0; index < columns.size(); ++index) {
    if (index == extra_count_column || columns_[index].constant()) continue;
    if (!is_for_checking || holds_codes(columns[index]))
      columns[index].scatter(columns_[index], block);
  }
  return block;
}

// Gives each sample its place, the constant fields and its extra words.
void SampleChunkDecoder::place_block(std::span<Sample*> block) {
  const Sample constants = constants_;
  u64* next = block_words_.data();
  const auto place = [&](std::size_t i, u64 extra_count) {
    block[i] = reinterpret_cast<Sample*>(next);
    *block[i] = constants;
    next += sample_words;
    if (extra_count == 0) return;
    block[i]->extra_words = static_cast<u16>(extra_count);
    next = std::copy_n(&extra_[extra_used_], extra_count, next);
    extra_used_ += extra_count;
  };
  if (ColumnDecoder& counts = columns_[extra_count_column]; !counts.constant())
    return counts.read(block.size(), place);
  for (std::size_t i = 0; i < block.size(); ++i) place(i, constants.extra_words);
}

}  // namespace addrtop::recording
