#pragma once

#include <vector>

#include "capture/marks/layout.h"
#include "model/clock.h"
#include "rings/shared_memory.h"

namespace addrtop::library {

// The program's side of its log of marks.
class MarkLog {
 public:
  // The new log is offered to the samplers among `pids`.
  explicit MarkLog(const std::vector<u32>& pids);
  MarkLog(const MarkLog&) = delete;
  MarkLog& operator=(const MarkLog&) = delete;
  ~MarkLog();

  // The samplers that may want to read a child's log too.
  [[nodiscard]] std::vector<u32> samplers() const;
  // So that marks cause no page faults, which would be sampled.
  void populate() const;

  // Only one thread at a time may make this call.
  u32 take_slot();
  void release_slot(u32 slot) { free_slots_.push_back(slot); }

  // The slot says `mark` from now on. For any thread, as long as the slot is its own.
  void publish(u32 slot, const marks::Mark& mark) const {
    marks::Slot& state = log_->state[slot];
    const u64 version = state.version.load(std::memory_order_relaxed) + 1;
    if (log_->lease.load(std::memory_order_relaxed) == 0) {
      // A fraction of the exact clock's cost. Rounded up, it never names an earlier sample.
      state.write(mark, now(CLOCK_MONOTONIC_COARSE) + tick_, version);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      if (log_->lease.load(std::memory_order_relaxed) == 0) return;
    }
    const u64 time = now(CLOCK_MONOTONIC);
    state.write(mark, time, version + 1);
    add_to_history(mark, time);
  }

 private:
  void add_to_history(const marks::Mark& mark, u64 time) const;

  int file_ = -1;
  u64 inode_ = 0;
  rings::SharedMemory memory_;
  marks::Log* log_ = nullptr;
  u64 tick_ = 0;
  std::vector<u32> samplers_;
  std::vector<u32> free_slots_;
};

// Makes this process's log now, if that is possible, so that no sampled code has to.
void prepare_marks() noexcept;

}  // namespace addrtop::library
