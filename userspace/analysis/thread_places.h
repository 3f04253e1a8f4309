#pragma once

#include <unordered_map>

#include "model/sample.h"

namespace addrtop {

// Which CPU each thread was last sampled on. It tells threads that run apart from those that take
// turns on one CPU, even if they all move to another now and then.
class ThreadPlaces {
 public:
  // It starts afresh when it has seen `capacity` threads.
  explicit ThreadPlaces(std::size_t capacity) : capacity_(capacity) {}

  // Takes every sample in time order, also those without an address.
  void add(const Sample& sample) {
    const Stay previous = latest_;
    latest_ = {};
    if (!has(sample, AT_HAS_CPU) || !has(sample, AT_HAS_TID)) return;
    if (stays_.size() >= capacity_) stays_.clear();
    Stay& stay = stays_[sample.tid];
    ++sequence_;
    if (stay.first == 0 || stay.cpu != sample.cpu) stay = {sample.cpu, sequence_};
    stay.last = sequence_;
    latest_ = stay;
    saw_threads_apart_ = saw_threads_apart_ || is_beside_latest(previous);
  }

  void forget_threads() { stays_.clear(); }

  // Whether `tid` was sampled on another CPU while the thread of the latest sample kept to its own.
  [[nodiscard]] bool runs_apart(u32 tid) const {
    const auto stay = stays_.find(tid);
    return stay != stays_.end() && is_beside_latest(stay->second);
  }
  [[nodiscard]] bool saw_cpus() const { return sequence_ != 0; }
  [[nodiscard]] bool saw_threads_apart() const { return saw_threads_apart_; }

 private:
  // A thread's consecutive samples on one CPU, by their numbers among all samples.
  struct Stay {
    u16 cpu = 0;
    u64 first = 0;  // 0 is no stay
    u64 last = 0;
  };

  [[nodiscard]] bool is_beside_latest(const Stay& stay) const {
    return latest_.first != 0 && stay.cpu != latest_.cpu && stay.last > latest_.first;
  }

  std::size_t capacity_;
  std::unordered_map<u32, Stay> stays_;
  Stay latest_;
  u64 sequence_ = 0;
  bool saw_threads_apart_ = false;
};

}  // namespace addrtop
