#include "formats/recording/writer.h"

#include <mutex>

#include "formats/recording/metadata.h"

namespace addrtop::recording {
namespace {

constexpr std::size_t process_event_chunk_size = std::size_t{1} << 20;

template <typename T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace

Writer::Writer(const RunInfo& info, rings::FileWriter& file) : file_(file) {
  file_.append(bytes_of(file_header()));
  const std::string description = encode_info(info);
  write_chunk(ChunkKind::info, std::as_bytes(std::span(description)));
  file_.finish();
}

void Writer::on_samples(SampleBatch batch) {
  while (!batch.empty()) {
    batch = samples_.add(batch);
    has_news_ = true;
    if (samples_.full()) write_pending();
  }
}

void Writer::add_chunks(Bytes chunks) {
  if (chunks.empty()) return;
  write_process_events();
  file_.append(chunks);
  has_added_chunks_ = true;
}

void Writer::on_process_event(const ProcessEvent& event) {
  scratch_.clear();
  encode_process_event(event, scratch_);
  process_events_.sized(scratch_.bytes());
  has_news_ = true;
  if (process_events_.size() >= process_event_chunk_size) write_process_events();
}

void Writer::on_checkpoint(const Checkpoint& checkpoint) {
  // An idle target leaves the disk idle too.
  if (checkpoint.totals.seen() != checkpoint_.totals.seen()) has_news_ = true;
  checkpoint_ = checkpoint;
  // A reader holds samples in memory until a checkpoint settles them.
  if (std::exchange(has_added_chunks_, false)) write_pending();
  if (flushes_.is_due(now())) {
    if (has_news_) write_pending();
    file_.flush();
  }
  file_.advance();
}

void Writer::on_end(const Outcome& outcome) {
  checkpoint_ = {outcome.totals, end_of_time};
  write_pending();
  for (const std::string& warning : outcome.warnings)
    write_chunk(ChunkKind::warning, std::as_bytes(std::span(warning)));
  write_checkpoint(ChunkKind::end);
  file_.finish();
}

// The checkpoint goes last, since it promises that all before its time is in the file.
void Writer::write_pending() {
  write_process_events();
  if (!samples_.empty()) {
    scratch_.clear();
    samples_.encode(scratch_);
    write_chunk(ChunkKind::samples, scratch_.bytes());
  }
  write_checkpoint(ChunkKind::checkpoint);
  has_news_ = false;
}

void Writer::write_process_events() {
  if (process_events_.size() == 0) return;
  write_chunk(ChunkKind::process_events, compressor_.compress(process_events_.bytes()));
  process_events_.clear();
}

void Writer::write_checkpoint(ChunkKind kind) {
  scratch_.clear();
  encode_checkpoint(checkpoint_, scratch_);
  write_chunk(kind, scratch_.bytes());
}

void Writer::write_chunk(ChunkKind kind, Bytes payload) {
  file_.append(bytes_of(header_for(kind, payload)));
  file_.append(payload);
}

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
