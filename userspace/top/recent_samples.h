#pragma once

#include <deque>

#include "top/inquiry.h"
#include "top/intervals.h"

namespace addrtop::top {

// Keeps the samples of the last intervals, and makes reports on them as `report` would.
class RecentSamples final : public Consultant {
 public:
  RecentSamples(const Setup& setup, const ProcessTable& processes)
      : setup_(setup), processes_(processes) {}

  void add(SampleBatch batch);
  void add(const ProcessEvent& event);
  void end_interval(const Interval& interval);
  // For when the ids of names become void.
  void clear();

  Answer answer(const Question& question) override;
  // The first advice; empty if there is none. It is worked out anew only every few seconds.
  const std::string& leading_advice();

 private:
  // What a sample's address and ip were called, by which to tell whether they still mean the same.
  struct Names {
    std::optional<u32> object;
    std::optional<u32> function;
  };
  struct Part {
    SampleBuffer samples;
    std::vector<Names> names;
    std::vector<ProcessEvent> usage;
    u64 seen = 0;
    u64 stride = 1;  // one in so many samples is kept
    u64 from = 0;    // since the start of the run
    u64 to = 0;
  };

  [[nodiscard]] Names names_of(const Sample& sample) const;
  void thin_out_current();
  template <typename Use>
  void with_report(const Question& question, const Use& use);

  const Setup& setup_;
  const ProcessTable& processes_;
  std::deque<Part> parts_;
  Part current_;
  std::string advice_;
  u64 next_advice_ = 0;  // since the start of the run
};

}  // namespace addrtop::top
