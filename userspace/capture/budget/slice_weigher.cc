#include "capture/budget/slice_weigher.h"

#include "system/system_files.h"

namespace addrtop {

SliceWeigher::SliceWeigher(const SourcePlan& plan)
    : plan_(plan), has_own_clock_(plan.hardware_takes_times()), tallies_(cpu_number_limit()) {}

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
  return at_weigh_hit(&slice, &tallies_[sample.cpu % tallies_.size()]);
}

SampleBatch SliceWeigher::pass(SampleBatch batch) {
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
