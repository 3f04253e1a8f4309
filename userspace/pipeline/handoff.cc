#include "pipeline/handoff.h"

namespace addrtop {
namespace {

constexpr std::size_t full_parcel = std::size_t{256} << 10;

}  // namespace

Handoff::Handoff(std::size_t most_waiting, u64 pause, Sink& next)
    : next_(next), most_waiting_(most_waiting), wakings_(pause), worker_([this] { work(); }) {}

Handoff::~Handoff() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  worker_.join();
}

void Handoff::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    filling_.samples.add(*sample);
    filling_.bytes += sizeof(Sample) + extra_words(*sample).size_bytes();
  }
  hand_over_if_full();
}

void Handoff::on_process_event(const ProcessEvent& event) {
  filling_.events.push_back(event);
  filling_.bytes += sizeof event + event.name.size();
  hand_over_if_full();
}

void Handoff::on_checkpoint(const Checkpoint& checkpoint) {
  filling_.checkpoint = checkpoint;
  if (!is_busy_ && wakings_.is_due(now())) hand_over();
}

void Handoff::hand_over_if_full() {
  if (filling_.bytes >= (is_busy_ ? most_waiting_ : full_parcel)) hand_over();
}

void Handoff::on_end(const Outcome& outcome) {
  catch_up();
  next_.on_end(outcome);
}

void Handoff::catch_up() {
  hand_over();
  wait_until_idle();
}

void Handoff::wait_until_idle() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !is_busy_; });
  if (failure_) std::rethrow_exception(failure_);
}

void Handoff::hand_over() {
  wait_until_idle();
  std::swap(filling_, handed_);
  set_busy(true);
}

void Handoff::set_busy(bool is_busy) {
  {
    const std::lock_guard lock(mutex_);
    is_busy_ = is_busy;
  }
  changed_.notify_all();
}

void Handoff::work() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return is_busy_ || is_closing_; });
      if (is_closing_) return;
    }
    try {
      for (const ProcessEvent& event : handed_.events) next_.on_process_event(event);
      if (!handed_.samples.empty()) next_.on_samples(handed_.samples.batch());
      if (handed_.checkpoint) next_.on_checkpoint(*handed_.checkpoint);
    } catch (...) {
      failure_ = std::current_exception();
    }
    // The memory that a backlog took is not kept.
    if (std::exchange(handed_.bytes, 0) > 4 * full_parcel) handed_ = {};
    handed_.events.clear();
    handed_.samples.clear();
    handed_.checkpoint.reset();
    set_busy(false);
  }
}

}  // namespace addrtop
