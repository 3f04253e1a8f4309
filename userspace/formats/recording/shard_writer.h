#pragma once

#include <memory>

#include "model/sink.h"
#include "rings/file_writer.h"

namespace addrtop::recording {

// Lets other threads encode samples for a recording. It stands before the Writer of `file`, and at
// each checkpoint puts their finished chunks between that one's.
class ShardMerger final : public Stage {
 public:
  ShardMerger(rings::FileWriter& file, Sink& writer) : Stage(writer), file_(file) {}

  // A sink for one other thread. Its checkpoints and its end must come before ours.
  std::shared_ptr<Sink> add_shard();

  void on_samples(SampleBatch batch) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  class Shard;

  // Returns the time up to which the file has the samples of all shards.
  u64 write_chunks();

  rings::FileWriter& file_;
  std::vector<std::shared_ptr<Shard>> shards_;
  std::vector<std::byte> chunks_;
  u64 stored_ = 0;
};

}  // namespace addrtop::recording
