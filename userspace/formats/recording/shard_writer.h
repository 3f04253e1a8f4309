#pragma once

#include <memory>

#include "formats/recording/writer.h"

namespace addrtop::recording {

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
