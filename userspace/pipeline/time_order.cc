#include "pipeline/time_order.h"

#include <fmt/format.h>

#include "model/units.h"

namespace addrtop {
namespace {

// For a file that never says what is settled. Past this, bounded memory beats perfect order.
constexpr std::size_t max_sample_bytes = std::size_t{144} << 20;
constexpr std::size_t max_event_bytes = std::size_t{128} << 20;
// A release passes over all that is held, so with this many it waits until a part of them is due.
constexpr std::size_t least_backlog = std::size_t{1} << 16;
constexpr std::size_t backlog_parts = 16;
constexpr std::size_t max_batch = 4096;

u64 time_of(const Sample* sample) { return sample->time; }

std::size_t bytes_held_for(const Sample& sample) {
  return sizeof sample + sample.extra_words * sizeof(u64);
}

std::size_t bytes_held_for(const ProcessEvent& event) {
  return sizeof event + event.name.size() + event.build_id.size();
}

}  // namespace

void TimeOrder::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    held_.add(*sample);
    sample_bytes_ += bytes_held_for(*sample);
    too_late_ += u64{sample->time < released_early_until_};
  }
  if (!batch.empty() && released_until_ != 0 && batch[0]->time <= released_until_)
    holds_settled_ = true;
  if (sample_bytes_ > max_sample_bytes) {
    sort_held();
    release_early(sorted_[sorted_.size() / 2]->time);
  }
}

void TimeOrder::on_process_event(const ProcessEvent& event) {
  // Nothing that is held can come before it, and a process may bring tens of thousands like it.
  if (event.time == 0) return apply_and_pass_on(event);
  events_.push_back(event);
  event_bytes_ += bytes_held_for(event);
  too_late_ += u64{event.time < released_early_until_};
  if (event_bytes_ > max_event_bytes) {
    sort_held();
    release_early(events_[events_.size() / 2].time);
  }
}

void TimeOrder::on_checkpoint(const Checkpoint& checkpoint) {
  const bool frees_more =
      std::exchange(holds_settled_, false) && checkpoint.settled_time == released_until_;
  if (checkpoint.settled_time > released_until_ || frees_more) {
    if (!is_worth_releasing(checkpoint.settled_time))
      return Stage::on_checkpoint({checkpoint.totals, released_until_});
    released_until_ = checkpoint.settled_time;
    sort_held();
    release_until(released_until_);
  }
  Stage::on_checkpoint(checkpoint);
}

void TimeOrder::on_end(const Outcome& outcome) {
  sort_held();
  release_until(end_of_time);
  Outcome told = outcome;
  if (too_late_ != 0) {
    told.warnings.push_back(fmt::format(
        "{} records are out of time order and may be misnamed: sorting them is past the limit of "
        "{} of samples or {} of process events",
        format_count(too_late_), format_size(max_sample_bytes), format_size(max_event_bytes)));
  }
  Stage::on_end(told);
}

bool TimeOrder::is_worth_releasing(u64 time) const {
  return time >= backlog_due_ ||
         held_.size() + events_.size() >= backlog_ + backlog_ / backlog_parts;
}

void TimeOrder::release_early(u64 time) {
  release_until(time);
  released_early_until_ = std::max(released_early_until_, time);
  spare_ = {};
}

void TimeOrder::sort_held() {
  const SampleBatch batch = held_.batch();
  sorted_.assign(batch.begin(), batch.end());
  if (!std::ranges::is_sorted(sorted_, {}, time_of)) std::ranges::stable_sort(sorted_, {}, time_of);
  if (!std::ranges::is_sorted(events_, {}, &ProcessEvent::time))
    std::ranges::stable_sort(events_, {}, &ProcessEvent::time);
}

void TimeOrder::release_until(u64 time) {
  std::size_t released = 0;
  auto event = events_.begin();
  for (; event != events_.end() && event->time <= time; ++event) {
    const std::size_t first = released;
    while (released < sorted_.size() && sorted_[released]->time < event->time) ++released;
    pass_on(first, released);
    event_bytes_ -= bytes_held_for(*event);
    apply_and_pass_on(*event);
  }
  events_.erase(events_.begin(), event);

  const std::size_t first = released;
  while (released < sorted_.size() && sorted_[released]->time <= time) ++released;
  pass_on(first, released);

  const auto left = std::span(sorted_).subspan(released);
  backlog_ = left.size() + events_.size();
  if (backlog_ < least_backlog) {
    backlog_due_ = 0;
  } else {
    backlog_due_ = left.size() > events_.size() ? left[left.size() / backlog_parts]->time
                                                : events_[events_.size() / backlog_parts].time;
  }

  spare_.clear();
  sample_bytes_ = 0;
  for (const Sample* sample : left) {
    spare_.add(*sample);
    sample_bytes_ += bytes_held_for(*sample);
  }
  std::swap(held_, spare_);
}

void TimeOrder::apply_and_pass_on(const ProcessEvent& event) {
  processes_.apply(event);
  Stage::on_process_event(event);
}

void TimeOrder::pass_on(std::size_t first, std::size_t last) {
  for (; first < last; first += max_batch) {
    Stage::on_samples(std::span(sorted_).subspan(first, std::min(max_batch, last - first)));
  }
}

}  // namespace addrtop
