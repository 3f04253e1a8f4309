#include "agent/conveyor.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t full_parcel = std::size_t{256} << 10;
constexpr std::size_t longest_backlog = std::size_t{4} << 20;

}  // namespace

void Conveyor::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) filling_.samples.add(*sample);
  filling_.bytes += batch.size() * sizeof(Sample);
  if (filling_.bytes > full_parcel) send(longest_backlog);
}

void Conveyor::on_process_event(const ProcessEvent& event) {
  filling_.events.push_back(event);
  filling_.bytes += sizeof event + event.name.size();
  if (filling_.bytes > full_parcel) send(longest_backlog);
}

void Conveyor::on_checkpoint(const Checkpoint& checkpoint) {
  filling_.checkpoint = checkpoint;
  send(longest_backlog);
}

void Conveyor::on_end(const Outcome& outcome) {
  send(0);
  next_.on_end(outcome);
}

void Conveyor::send(std::size_t most_waiting) {
  std::unique_lock lock(mutex_);
  waiting_bytes_ += filling_.bytes;
  waiting_.push_back(std::exchange(filling_, {}));
  // On a quiet host, waking up is most of the cost.
  if (waiting_bytes_ > std::min(most_waiting, full_parcel) || wakings_.is_due(now()))
    changed_.notify_all();
  changed_.wait(lock, [&] { return failure_ || waiting_bytes_ <= most_waiting; });
  if (failure_) std::rethrow_exception(failure_);
}

void Conveyor::deliver(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!failure_ && changed_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
    Parcel parcel = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      for (const ProcessEvent& event : parcel.events) next_.on_process_event(event);
      if (!parcel.samples.empty()) next_.on_samples(parcel.samples.batch());
      if (parcel.checkpoint) next_.on_checkpoint(*parcel.checkpoint);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    waiting_bytes_ -= parcel.bytes;
    changed_.notify_all();
  }
}

}  // namespace addrtop::agent
