#include "model/time_order.h"

namespace addrtop {
namespace {

// For a file that never says what is settled. Past this, bounded memory beats perfect order.
constexpr std::size_t max_held_samples = std::size_t{2} << 20;
constexpr std::size_t max_batch = 4096;

u64 time_of(const Sample* sample) { return sample->time; }

}  // namespace

void TimeOrder::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) held_.add(*sample);
  if (held_.size() > max_held_samples) {
    sort_held();
    release_until(sorted_[sorted_.size() / 2]->time);
  }
}

void TimeOrder::on_process_event(const ProcessEvent& event) { events_.push_back(event); }

void TimeOrder::on_checkpoint(const Checkpoint& checkpoint) {
  if (checkpoint.settled_time > released_until_) {
    released_until_ = checkpoint.settled_time;
    sort_held();
    release_until(released_until_);
  }
  Stage::on_checkpoint(checkpoint);
}

void TimeOrder::on_end(const Outcome& outcome) {
  sort_held();
  release_until(end_of_time);
  Stage::on_end(outcome);
}

void TimeOrder::sort_held() {
  const SampleBatch batch = held_.batch();
  sorted_.assign(batch.begin(), batch.end());
  if (!std::ranges::is_sorted(sorted_, {}, time_of)) std::ranges::stable_sort(sorted_, {}, time_of);
  std::ranges::stable_sort(events_, {}, &ProcessEvent::time);
}

void TimeOrder::release_until(u64 time) {
  std::size_t released = 0;
  auto event = events_.begin();
  for (; event != events_.end() && event->time <= time; ++event) {
    const std::size_t first = released;
    while (released < sorted_.size() && sorted_[released]->time < event->time) ++released;
    pass_on(first, released);
    processes_.apply(*event);
    Stage::on_process_event(*event);
  }
  events_.erase(events_.begin(), event);

  const std::size_t first = released;
  while (released < sorted_.size() && sorted_[released]->time <= time) ++released;
  pass_on(first, released);

  spare_.clear();
  for (const Sample* sample : std::span(sorted_).subspan(released)) spare_.add(*sample);
  std::swap(held_, spare_);
}

void TimeOrder::pass_on(std::size_t first, std::size_t last) {
  for (; first < last; first += max_batch) {
    Stage::on_samples(std::span(sorted_).subspan(first, std::min(max_batch, last - first)));
  }
}

}  // namespace addrtop
