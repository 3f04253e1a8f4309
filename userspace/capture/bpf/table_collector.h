#pragma once

#include <functional>
#include <future>

#include "bpf/control.h"
#include "model/clock.h"
#include "model/sink.h"

namespace addrtop {

// Empties the kernel's aggregation tables. Each lane has two banks: the programs are sent to the
// other one, and once none can still be in the first, it is read and cleared.
class TableCollector {
 public:
  // `sets` holds both banks of lane 0, then those of lane 1, and so on.
  TableCollector(std::span<at_set> sets, std::size_t sets_per_bank, at_control& control,
                 std::function<void()> wait_for_programs);

  // Takes the next step, and never blocks. `settled` is the time up to which every sample has
  // reached a table or a ring; the result is the time up to which every sample has also left the
  // tables.
  u64 advance(Sink& sink, u64 settled);
  // Empties both banks, once no program runs any more.
  void collect_everything(Sink& sink);

 private:
  static constexpr u64 flip_period = 250'000'000;

  void collect_bank(u32 bank, Sink& sink);

  std::span<at_set> sets_;
  std::size_t sets_per_bank_;
  at_control& control_;
  std::function<void()> wait_for_programs_;
  std::future<void> programs_left_;  // takes milliseconds, so it waits off the ring thread
  Cadence flips_{flip_period};
  u64 settled_at_flip_ = 0;
  u64 collected_until_ = 0;
  SampleBuffer rows_;
};

}  // namespace addrtop
