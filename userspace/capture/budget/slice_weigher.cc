#include "capture/budget/slice_weigher.h"

#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop {

SliceWeigher::SliceWeigher(const DeliveryContext& context)
    : plan_(context.plan),
      has_own_clock_(plan_.hardware_takes_times()),
      keeps_ledgers_(keeps_ledgers(plan_, context.target, context.options)),
      tallies_(cpu_number_limit()) {}

void SliceWeigher::announce(const at_slice& slice) {
  // Seconds' worth, and samples wait for a fraction of one.
  constexpr std::size_t remembered = 1024;
  if (slices_.size() == remembered) slices_.pop_front();
  slices_.push_back(slice);
  if (slice.enabled_at == AT_NEVER) last_faults_.clear();
}

const at_slice& SliceWeigher::slice_at(u64 time) const {
  const auto found = std::find_if(slices_.rbegin(), slices_.rend(),
                                  [time](const at_slice& slice) { return slice.start <= time; });
  return found == slices_.rend() ? slices_.front() : *found;
}

u64 SliceWeigher::weigh(const Sample& sample) {
  if (has_own_clock_) return slices_.back().weight;
  const at_slice& slice = slice_at(sample.time);
  if (!at_is_in_slice(&slice, sample.time)) return 0;
  const u64 by_time = at_weigh_hit(&slice, &tallies_[sample.cpu % tallies_.size()]);
  const auto account = accounts_.find(sample.tid);
  if (account == accounts_.end() || account->second.count == 0) return by_time;
  return at_weigh_by_count(&account->second.ledger, slice.start, account->second.count, by_time);
}

// A thread's count is read once for each slice in which it has samples.
void SliceWeigher::read_fault_count(const Sample& sample) {
  const at_slice& slice = slice_at(sample.time);
  if (!at_is_in_slice(&slice, sample.time)) return;
  constexpr std::size_t most_threads = 4096;
  if (accounts_.size() >= most_threads) accounts_.clear();
  Account& account = accounts_[sample.tid];
  if (account.counted_in >= slice.start) return;
  const TaskStatus status = task_status(sample.tid).value_or(TaskStatus{});
  const u64 count = status.minor_faults + status.major_faults;
  // A count that has fallen is that of a new thread with the same id.
  account = {count >= account.count ? account.ledger : at_ledger{}, count, slice.start};
}

SampleBatch SliceWeigher::pass(SampleBatch batch) {
  if (keeps_ledgers_) {
    for (const Sample* sample : batch) read_fault_count(*sample);
  }
  if (plan_.events[0].role == EventRole::fault_entry) {
    for (const Sample* sample : batch) follow_fault(*sample);
    return batch;
  }
  hits_.count += batch.size();
  weighed_.clear();
  for (const Sample* sample : batch) {
    const u64 weight = weigh(*sample);
    if (weight != 0) weighed_.add(*sample, extra_words(*sample)).period *= weight;
  }
  dropped_ += batch.size() - weighed_.size();
  return weighed_.batch();
}

// The rings are in no order, but a thread's fault is open if its latest sample is an entry.
void SliceWeigher::follow_fault(const Sample& sample) {
  const bool is_entry = plan_.events[sample.event].role == EventRole::fault_entry;
  if (!is_entry) ++hits_.count;
  const at_slice& slice = slice_at(sample.time);
  constexpr std::size_t most_threads = 4096;
  if (last_faults_.size() >= most_threads) {
    std::erase_if(last_faults_, [](const auto& entry) { return !entry.second.is_open; });
    if (last_faults_.size() >= most_threads / 2) last_faults_.clear();
  }
  LastFault& last = last_faults_[sample.tid];
  if (sample.time < last.time) return;
  if (last.is_open) --hits_.open_faults;
  last = {sample.time, is_entry && at_is_in_slice(&slice, sample.time)};
  if (last.is_open) ++hits_.open_faults;
}

}  // namespace addrtop
