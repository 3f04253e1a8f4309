#pragma once

#include "formats/data_source_cache.h"
#include "formats/recording/column_codec.h"
#include "model/sample.h"

// The payload of a chunk of samples: one column for each field.
namespace addrtop::recording {

// Packs samples into a chunk. Most columns are constant there, and cost neither side a pass.
class SampleChunkEncoder {
 public:
  SampleChunkEncoder();

  // Takes samples from the front until the chunk is full, and returns the rest.
  SampleBatch add(SampleBatch batch);

  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] bool full() const {
    return count_ == chunk_samples || extra_.size() >= chunk_extra_bytes;
  }

  // Writes the chunk, and leaves the encoder empty.
  void encode(ByteWriter& out);

 private:
  static constexpr std::size_t chunk_samples = 16384;
  static constexpr std::size_t chunk_extra_bytes = std::size_t{1} << 20;

  static constexpr std::size_t most_at_once = 2 * block_samples;

  void start_columns(Sample differences);
  void add_block(SampleBatch block);

  Sample first_{};
  std::size_t count_ = 0;
  std::vector<ColumnEncoder> encoders_;  // by column; only those that vary are fed
  std::vector<std::size_t> varying_;
  Sample known_differences_{};  // all bits of the columns that vary
  ByteWriter extra_;
  ByteWriter column_;
  PlaneCompressor plane_compressor_;
  Compressor compressor_;
};

// Unpacks and checks a whole chunk, which any thread can do. The samples are then made a block at a
// time by the thread that uses them, so that they never leave its first-level cache.
class SampleChunkDecoder {
 public:
  // The columns of `unread_fields` are not unpacked, and give 0; see SinkShards.
  explicit SampleChunkDecoder(u32 unread_fields = 0);

  // Only open() throws Malformed, so a damaged chunk yields nothing. It keeps no hold on `payload`.
  void open(Bytes payload);
  // How many samples the chunk stands for, since some may be rows.
  [[nodiscard]] u64 represented() const { return represented_; }
  // The chunk's next samples, valid until the next call; empty at the end.
  std::span<Sample* const> next_batch();

 private:
  void open_columns(std::span<const Bytes> stored);
  void read_extra_words(Bytes frame);
  void check_samples();
  void rewind();
  // Makes the next samples, with all their fields or just with those that can be impossible.
  std::span<Sample* const> make_block(bool is_for_checking);
  void place_block(std::span<Sample*> block);

  Sample unread_{};  // is not 0 in those fields
  std::size_t count_ = 0;
  u64 represented_ = 0;
  Sample constants_{};
  std::vector<ColumnDecoder> columns_;
  std::vector<u64> extra_;
  std::size_t samples_made_ = 0;
  std::size_t extra_used_ = 0;
  std::vector<u64> block_words_;
  std::array<Sample*, block_samples> block_{};
  DataSourceCache data_sources_;
  Decompressor decompressor_;
};

}  // namespace addrtop::recording
