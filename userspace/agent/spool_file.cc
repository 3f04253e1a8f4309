#include "agent/spool_file.h"

namespace addrtop::agent {
namespace {

constexpr u64 most_bytes_of_sample = 32;
constexpr u64 most_bytes_of_event = 64;

// The wall clock is set now and then, and the samples' clock stands still in a suspend.
u64 clock_gap() { return now(CLOCK_REALTIME) - now(CLOCK_MONOTONIC); }
const u64 first_clock_gap = clock_gap();

RunInfo starting_at(RunInfo run, u64 time) {
  if (run.start_time && run.start_wall_time)
    *run.start_wall_time += time - *run.start_time + clock_gap() - first_clock_gap;
  run.start_time = time;
  return run;
}

}  // namespace

SpoolFile::SpoolFile(SpoolFolder& folder, rings::IoLoop& loop, const RunInfo& run,
                     const Piece& piece)
    : place_{folder, folder.create(run.source, piece.is_flight, piece.expected_size)},
      before_(piece.before),
      file_(loop, place_.file.fd.get()),
      writer_(starting_at(run, piece.start_time), file_) {
  place_.holds_anything = true;
}

void SpoolFile::on_samples(SampleBatch batch) {
  kept_ += batch.size();
  const u64 size = file_.size();
  writer_.on_samples(batch);
  if (file_.size() != size) waiting_ = 0;
  waiting_ += batch.size() * most_bytes_of_sample;
}

void SpoolFile::on_process_event(const ProcessEvent& event) {
  writer_.on_process_event(event);
  waiting_ += most_bytes_of_event;
}

void SpoolFile::on_checkpoint(const Checkpoint& checkpoint) {
  const u64 size = file_.size();
  writer_.on_checkpoint({own_part(checkpoint.totals), checkpoint.settled_time});
  if (file_.size() != size) waiting_ = 0;
}

void SpoolFile::on_end(const Outcome& outcome) {
  writer_.on_end({own_part(outcome.totals), true, outcome.warnings});
}

Totals SpoolFile::own_part(const Totals& totals) const {
  Totals part = totals.since(before_);
  part.kept = kept_;
  if (part.filtered == 0) part.filtered_latency_max = 0;
  return part;
}

}  // namespace addrtop::agent
