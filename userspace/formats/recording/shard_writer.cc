#include "formats/recording/shard_writer.h"

#include <mutex>

namespace addrtop::recording {

class ShardMerger::Shard final : public Sink {
 public:
  struct Progress {
    u64 samples = 0;  // since the last take()
    u64 settled_time = 0;
  };

  void on_samples(SampleBatch batch) override {
    while (!batch.empty()) {
      const SampleBatch rest = encoder_.add(batch);
      for (const Sample* sample : batch.first(batch.size() - rest.size()))
        unsealed_ += count_of(*sample);
      batch = rest;
      if (encoder_.full()) seal();
    }
  }

  void on_checkpoint(const Checkpoint& checkpoint) override {
    if (sealings_.is_due(now())) seal();
    if (!encoder_.empty()) return;
    const std::lock_guard lock(mutex_);
    progress_.settled_time = checkpoint.settled_time;
  }

  void on_end(const Outcome& /*outcome*/) override { seal(); }

  // `chunks` must be empty; the two keep each other's memory.
  Progress take(std::vector<std::byte>& chunks) {
    const std::lock_guard lock(mutex_);
    chunks.swap(chunks_);
    return {std::exchange(progress_.samples, 0), progress_.settled_time};
  }

 private:
  // With the Writer's own delay, this stays inside the promised second.
  static constexpr u64 sealing_period = 90'000'000;

  void seal() {
    if (encoder_.empty()) return;
    payload_.clear();
    encoder_.encode(payload_);
    const ChunkHeader header = header_for(ChunkKind::samples, payload_.bytes());
    const std::lock_guard lock(mutex_);
    for (const Bytes part : {Bytes(std::as_bytes(std::span(&header, 1))), payload_.bytes()})
      chunks_.insert(chunks_.end(), part.begin(), part.end());
    progress_.samples += std::exchange(unsealed_, 0);
  }

  SampleChunkEncoder encoder_;
  ByteWriter payload_;
  u64 unsealed_ = 0;
  Cadence sealings_{sealing_period};
  std::mutex mutex_;
  std::vector<std::byte> chunks_;
  Progress progress_;
};

std::shared_ptr<Sink> ShardMerger::add_shard() {
  return shards_.emplace_back(std::make_shared<Shard>());
}

void ShardMerger::on_samples(SampleBatch batch) {
  if (!shards_.empty()) {
    for (const Sample* sample : batch) stored_ += count_of(*sample);
  }
  Stage::on_samples(batch);
}

void ShardMerger::on_checkpoint(const Checkpoint& checkpoint) {
  Checkpoint merged = checkpoint;
  merged.settled_time = std::min(checkpoint.settled_time, write_chunks());
  // If the file ends here, what the shards still hold is no part of it.
  if (!shards_.empty()) merged.totals.kept = stored_;
  Stage::on_checkpoint(merged);
}

void ShardMerger::on_end(const Outcome& outcome) {
  write_chunks();
  Stage::on_end(outcome);
}

u64 ShardMerger::write_chunks() {
  u64 settled_time = end_of_time;
  for (const auto& shard : shards_) {
    chunks_.clear();
    const Shard::Progress progress = shard->take(chunks_);
    writer_.add_chunks(chunks_);
    stored_ += progress.samples;
    const bool is_abandoned = shard.use_count() == 1;
    if (!is_abandoned) settled_time = std::min(settled_time, progress.settled_time);
  }
  return settled_time;
}

}  // namespace addrtop::recording
