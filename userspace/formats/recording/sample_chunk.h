#pragma once

#include "formats/data_source_cache.h"
#include "formats/recording/column_codec.h"
#include "model/sample.h"

// The payload of a chunk of samples: one column for each field.
namespace addrtop::recording {

// Most fields are the same in all samples of a chunk. Such a column costs neither side a pass.
class SampleChunkEncoder {
 public:
  SampleChunkEncoder();

  // Takes samples from the front until it is full, and returns the rest.
  SampleBatch add(SampleBatch batch);

  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] bool full() const {
    return count_ == chunk_samples || extra_.size() >= chunk_extra_bytes;
  }

  // Leaves the encoder empty.
  void encode(ByteWriter& out);

 private:
  static constexpr std::size_t chunk_samples = 16384;
  static constexpr std::size_t chunk_extra_bytes = std::size_t{1} << 20;

  void add_block(SampleBatch block);

  Sample first_{};
  std::size_t count_ = 0;
  std::vector<std::vector<u64>> values_;  // by column; sized when it first varies
  std::vector<bool> varies_;
  ByteWriter extra_;
  ByteWriter column_;
  ColumnEncoder column_encoder_;
  Compressor compressor_;
};

class SampleChunkDecoder {
 public:
  // The batch is valid until the next call.
  SampleBatch decode(Bytes payload);

 private:
  void read_columns(std::span<const Bytes> stored, std::size_t count);
  void place_samples(std::size_t count);
  void fill_samples();
  void read_extra_words(Bytes frame);

  std::vector<u64> words_;
  std::size_t extra_count_ = 0;
  std::vector<Sample*> samples_;
  Sample constants_{};
  std::vector<std::vector<u64>> values_;  // by column
  std::vector<bool> varies_;
  DataSourceCache data_sources_;
  ColumnDecoder column_decoder_;
  Decompressor decompressor_;
};

}  // namespace addrtop::recording
