#pragma once

#include "formats/recording/column_codec.h"
#include "model/sample.h"

// The payload of a chunk of samples: one column for each field.
namespace addrtop::recording {

class SampleChunkEncoder {
 public:
  SampleChunkEncoder();

  void add(const Sample& sample) {
    Sample& stored = samples_.emplace_back(sample);
    // A reader works these two out again, and so gains from a better decoder.
    if (has(sample, AT_HAS_DATA_SRC)) stored.level = stored.op = 0;
    for (const u64 word : extra_words(sample)) extra_.varint(word);
  }

  [[nodiscard]] bool empty() const { return samples_.empty(); }
  [[nodiscard]] bool full() const {
    return samples_.size() == chunk_samples || extra_.size() >= chunk_extra_bytes;
  }

  // Leaves the encoder empty.
  void encode(ByteWriter& out);

 private:
  static constexpr std::size_t chunk_samples = 16384;
  static constexpr std::size_t chunk_extra_bytes = std::size_t{1} << 20;

  std::vector<Sample> samples_;
  ByteWriter extra_;
  std::vector<u64> values_;
  ByteWriter column_;
  ColumnEncoder column_encoder_;
  Compressor compressor_;
};

class SampleChunkDecoder {
 public:
  // The batch is valid until the next call.
  SampleBatch decode(Bytes payload);

 private:
  void place_samples(Bytes extra_counts);
  void read_extra_words(Bytes frame);

  std::vector<u64> words_;
  std::vector<Sample*> samples_;
  std::vector<u64> values_;
  ColumnDecoder column_decoder_;
  Decompressor decompressor_;
};

}  // namespace addrtop::recording
