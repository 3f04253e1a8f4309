#include "agent/spooler.h"

namespace addrtop::agent {

template <typename Write>
void Spooler::if_open(const Write& write) {
  if (!file_) return;
  try {
    write();
  } catch (const std::system_error& error) {
    file_.reset();
    written_ = totals_;
    folder_.note_failure(error);
  }
}

void Spooler::open(u64 time) {
  if (!folder_.may_write()) return;
  try {
    file_ = std::make_unique<SpoolFile>(
        folder_, loop_, info_, SpoolFile::Piece{time, written_, false, folder_.file_size()});
  } catch (const std::system_error& error) {
    return folder_.note_failure(error);
  }
  folder_.note_success();
  introducer_.forget();
  // A file is deleted whole, so it must cover only a small part of the greatest age.
  closing_time_ = time + std::min(folder_.settings().rotation, folder_.settings().age / 4);
}

void Spooler::close(const Outcome& outcome) {
  if_open([&] {
    file_->on_end(outcome);
    file_.reset();
    written_ = outcome.totals;
  });
}

void Spooler::on_samples(SampleBatch batch) {
  constexpr std::size_t most_between_checks = 512;
  while (!batch.empty()) {
    if (!file_) open(batch[0]->time);
    if (!file_) {
      folder_.figures().skipped_samples += batch.size();
      written_ = totals_;
      return;
    }
    const SampleBatch part = batch.first(std::min(batch.size(), most_between_checks));
    batch = batch.subspan(part.size());
    if_open([&] { introducer_.pass(part, *file_); });
    if (file_ && file_->size() >= folder_.file_size()) close({totals_});
  }
}

void Spooler::on_process_event(const ProcessEvent& event) {
  if_open([&] { introducer_.pass(event, *file_); });
  if (file_ && file_->size() >= folder_.file_size()) close({totals_});
}

void Spooler::on_checkpoint(const Checkpoint& checkpoint) {
  totals_ = checkpoint.totals;
  if (checkpoint.settled_time >= closing_time_) close({totals_});
  if_open([&] { file_->on_checkpoint(checkpoint); });
}

void Spooler::on_end(const Outcome& outcome) { close(outcome); }

}  // namespace addrtop::agent
