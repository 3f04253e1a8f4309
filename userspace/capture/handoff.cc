#include "capture/handoff.h"

namespace addrtop {
namespace {

constexpr std::size_t most_waiting = std::size_t{1} << 18;

}  // namespace

Handoff::Handoff(Sink& next) : next_(next), worker_([this] { work(); }) {}

Handoff::~Handoff() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  worker_.join();
}

void Handoff::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) filling_.samples.add(*sample);
  if (filling_.samples.size() >= most_waiting) hand_over();
}

void Handoff::on_checkpoint(const Checkpoint& checkpoint) {
  filling_.checkpoint = checkpoint;
  if (!is_busy_ || filling_.events.size() >= most_waiting) hand_over();
}

void Handoff::on_end(const Outcome& outcome) {
  hand_over();
  wait_until_idle();
  next_.on_end(outcome);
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
    handed_.events.clear();
    handed_.samples.clear();
    handed_.checkpoint.reset();
    set_busy(false);
  }
}

}  // namespace addrtop
