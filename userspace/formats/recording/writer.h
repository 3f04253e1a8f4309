#pragma once

#include <memory>

#include "formats/recording/layout.h"
#include "formats/recording/sample_chunk.h"
#include "model/clock.h"
#include "model/sink.h"
#include "rings/file_writer.h"

namespace addrtop::recording {

// Writes what it receives as a recording. Checkpoints are its clock: they must keep coming.
class Writer final : public Sink {
 public:
  Writer(const RunInfo& info, rings::FileWriter& file);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

  // Appends whole chunks of samples that were encoded elsewhere. Call it before a checkpoint.
  void add_chunks(Bytes chunks);

 private:
  // With the collection of aggregates and the sync, this period stays inside the promised second.
  static constexpr u64 flush_period = 350'000'000;

  void write_pending();
  void write_process_events();
  void write_checkpoint(ChunkKind kind);
  void write_chunk(ChunkKind kind, Bytes payload);

  rings::FileWriter& file_;
  SampleChunkEncoder samples_;
  ByteWriter process_events_;
  ByteWriter scratch_;
  Compressor compressor_;
  Checkpoint checkpoint_;
  bool has_news_ = false;
  bool has_added_chunks_ = false;
  Cadence flushes_{flush_period};
};

// Lets other threads encode samples for a recording. It stands before the Writer, and at each
// checkpoint gives that their finished chunks.
class ShardMerger final : public Stage {
 public:
  explicit ShardMerger(Writer& writer) : Stage(writer), writer_(writer) {}

  // A sink for one other thread. Its checkpoints and its end must come before ours.
  std::shared_ptr<Sink> add_shard();

  void on_samples(SampleBatch batch) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  class Shard;

  // Writes the finished chunks, and returns the time up to which the file has all shards' samples.
  u64 write_chunks();

  Writer& writer_;
  std::vector<std::shared_ptr<Shard>> shards_;
  std::vector<std::byte> chunks_;
  u64 stored_ = 0;
};

}  // namespace addrtop::recording
