#include "agent/source_worker.h"

#include <fmt/format.h>
#include <malloc.h>

namespace addrtop::agent {

SourceWorker::SourceWorker(const Supply& supply, CpuSpeeds speeds, const Commons& commons)
    : info_(supply.info),
      commons_(commons),
      speeds_(std::move(speeds)),
      pipeline_(supply,
                {.own_thread = true, .backlog = longest_backlog, .pause = time_between_wakings},
                roster_.table(), *this) {
  commons.board.post(meter_.figures(0));
  if (commons.spool == nullptr) return;
  // The worker's thread uses it, and at the end this one, which an io_uring would not allow.
  disk_loop_ = rings::make_epoll_loop();
  if (!commons.settings.spool.is_flight_only)
    recorders_.push_back(std::make_unique<Spooler>(*commons.spool, *disk_loop_, info_, roster_));
  recorders_.push_back(std::make_unique<BinaryFinder>(*commons.binaries, roster_));
  FlightSettings flight = commons.settings.flight;
  flight.size /= commons.sources;
  recorders_.push_back(std::make_unique<FlightRecorder>(
      flight, commons.alarm, *commons.spool, *disk_loop_, info_, roster_, speeds_, commons.log));
}

void SourceWorker::on_samples(SampleBatch batch) {
  outcome_.totals.kept += batch.size();
  meter_.add(batch);
  for (const auto& recorder : recorders_) recorder->on_samples(batch);
}

void SourceWorker::on_process_event(const ProcessEvent& event) {
  roster_.follow(event);
  for (const auto& recorder : recorders_) recorder->on_process_event(event);
}

// A checkpoint counts as kept what a filter has yet to see, and some of its counts are estimates.
// Ours must never go backward.
void SourceWorker::take_totals(const Totals& totals) {
  Totals& ours = outcome_.totals;
  if (totals.lost > ours.lost && loss_warnings_.is_due(now())) {
    loss_warnings_ = Cadence(3600 * ns_per_second);
    commons_.log(
        as_warning(fmt::format("samples of {} are being lost; a larger --ring-size or a "
                               "smaller --budget loses fewer",
                               info_.source)));
  }
  for (const auto sum : Totals::sums) {
    if (sum != &Totals::kept) ours.*sum = std::max(ours.*sum, totals.*sum);
  }
  ours.filtered_latency_max = std::max(ours.filtered_latency_max, totals.filtered_latency_max);
  ours.skipped = std::max(ours.skipped, totals.skipped);
}

void SourceWorker::on_checkpoint(const Checkpoint& checkpoint) {
  constexpr u64 least_between_checkpoints = 200'000'000;
  const u64 time = checkpoint.settled_time;
  if (time < next_checkpoint_) return;
  next_checkpoint_ = time + least_between_checkpoints;
  take_totals(checkpoint.totals);
  if (disk_loop_) disk_loop_->wait({});  // takes in the writes that have ended
  for (const auto& recorder : recorders_) recorder->on_checkpoint({outcome_.totals, time});
  if (commons_.spool != nullptr) commons_.spool->maintain();
  roster_.reap(time);
  if (roster_.table().forget_unused_names()) meter_.forget_names();
  if (cleanings_.is_due(now())) clean_up();
  if (!postings_.is_due(now())) return;
  SourceFigures figures = meter_.figures(time);
  figures.totals = outcome_.totals;
  commons_.board.post(std::move(figures));
}

void SourceWorker::clean_up() {
  roster_.sweep();
  ::malloc_trim(0);  // or one burst of processes would be resident for months
}

void SourceWorker::on_end(const Outcome& outcome) {
  take_totals(outcome.totals);
  outcome_.warnings = outcome.warnings;
  for (const auto& recorder : recorders_) recorder->on_end(outcome_);
}

}  // namespace addrtop::agent
