#include "formats/recording/writer.h"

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

}  // namespace addrtop::recording
