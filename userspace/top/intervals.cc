#include "top/intervals.h"

namespace addrtop::top {
namespace {

// A longer silence is passed over, so that one wild time in a file cannot make frames without end.
constexpr u64 most_empty_intervals = 600;

}  // namespace

void IntervalCutter::Kept::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) samples += count_of(*sample);
  sink.on_samples(batch);
}

IntervalCutter::IntervalCutter(const Setup& setup, const Filter* filter,
                               const std::atomic<u64>* threshold, const ProcessTable& processes,
                               IntervalSink& sink)
    : setup_(setup),
      threshold_(threshold),
      sink_(sink),
      kept_(sink),
      wall_clock_(WallClock::of(setup.info, setup.origin == Setup::Origin::live)) {
  if (filter != nullptr)
    filter_stage_.emplace(filter_.emplace(*filter), processes, setup.info.start_time, kept_);
  if (setup.info.start_time) begin_at(*setup.info.start_time);
}

// Rows end at multiples of their own interval, and none may reach into the next of ours.
void IntervalCutter::begin_at(u64 time) {
  const auto& stored = setup_.info.aggregated;
  const u64 step = stored ? stored->interval : setup_.kernel_row_span.value_or(1);
  origin_ = start_ = latest_ = time - time % step;
}

// A run stops a moment after its duration, which is too little for an interval of its own.
u64 IntervalCutter::end() const {
  const u64 end = start_ + std::min(setup_.grouping.interval, ~start_);
  const bool is_last = setup_.origin == Setup::Origin::live && setup_.duration &&
                       end - origin_.value() >= *setup_.duration;
  return is_last ? end_of_time : end;
}

void IntervalCutter::on_samples(SampleBatch batch) {
  while (!batch.empty()) {
    if (!origin_) begin_at(batch.front()->time);
    advance_to(batch.front()->time);
    const u64 limit = end();
    std::size_t count = 1;
    while (count < batch.size() && batch[count]->time < limit) ++count;
    latest_ = std::max(latest_, batch[count - 1]->time);
    next().on_samples(batch.first(count));
    batch = batch.subspan(count);
  }
}

void IntervalCutter::on_checkpoint(const Checkpoint& checkpoint) {
  if (setup_.origin == Setup::Origin::live) {
    readings_.push_back({.totals = checkpoint.totals});
  } else {
    unfiltered_ = checkpoint.totals;
  }
  if (filter_ && threshold_ != nullptr) {
    const u64 latency = *threshold_;
    filter_->set_threshold({.latency = latency, .enabled = latency != 0});
  }
  if (origin_ && checkpoint.settled_time != end_of_time) advance_to(checkpoint.settled_time);
  sink_.on_checkpoint();
}

void IntervalCutter::advance_to(u64 time) {
  const u64 interval = setup_.grouping.interval;
  latest_ = std::max(latest_, time);
  while (end() != end_of_time && time >= end()) {
    take_readings(end());
    next().on_checkpoint({unfiltered_, end()});
    close(interval);
    start_ += interval;
    if (const u64 empty = (time - start_) / interval; empty > most_empty_intervals)
      start_ += empty * interval;
  }
}

void IntervalCutter::take_readings(u64 until) {
  const Reading before = last_taken_;
  for (; !readings_.empty() && readings_.front().time + clock_offset_ <= until;
       readings_.pop_front())
    last_taken_ = readings_.front();
  if (last_taken_.time == before.time) return;
  unfiltered_ = last_taken_.totals;
  own_cpu_ = share_of(static_cast<double>(last_taken_.cpu_time - before.cpu_time),
                      static_cast<double>(last_taken_.time - before.time));
}

void IntervalCutter::on_end(const Outcome& outcome) {
  if (setup_.origin == Setup::Origin::live) {
    readings_.push_back({.totals = outcome.totals});
    const u64 elapsed = readings_.back().time + clock_offset_ - origin_.value_or(0);
    latest_ = std::max(latest_,
                       origin_.value_or(0) + std::min(elapsed, setup_.duration.value_or(elapsed)));
    // A run that was held up near its end had no checkpoint to close its last intervals.
    if (origin_) advance_to(latest_);
  }
  take_readings(end_of_time);
  next().on_end(outcome);
  const Totals rest = totals_so_far().since(closed_);
  const bool has_news = rest.seen() != 0 || rest.skipped.value_or(0) != 0 ||
                        !outcome.warnings.empty() || rest.lost_process_events != 0;
  if (!has_news && start_ != origin_.value_or(0) && end() != end_of_time) return;
  close(setup_.info.aggregated ? setup_.grouping.interval : std::max<u64>(latest_ - start_, 1));
}

Totals IntervalCutter::totals_so_far() const {
  Totals totals = kept_.outcome.totals;
  totals.kept = kept_.samples;
  return totals;
}

void IntervalCutter::close(u64 length) {
  Interval interval;
  interval.start = start_;
  interval.length = length;
  interval.elapsed = start_ - origin_.value_or(0) + length;
  interval.so_far = totals_so_far();
  interval.outcome = kept_.outcome;
  interval.outcome.totals = interval.so_far.since(closed_);
  closed_ = interval.so_far;
  if (wall_clock_) {
    wall_clock_->follow_steps();
    interval.wall_start = wall_clock_->at(start_);
  }
  interval.own_cpu = own_cpu_;
  sink_.on_interval(interval);
}

}  // namespace addrtop::top
