#pragma once

#include <unordered_set>

#include "analysis/report_maker.h"
#include "top/intervals.h"
#include "views/format.h"

namespace addrtop::top {

// Prints a report on each interval alone.
class BatchPrinter final : public IntervalSink {
 public:
  BatchPrinter(const Setup& setup, const Format& format, const ProcessTable& processes,
               Output& output);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_interval(const Interval& interval) override;

 private:
  void begin_report();
  void print_table(const Interval& interval, const Report& report);
  void print_json(const Interval& interval, const Report& report);
  void print_flat(const Interval& interval, const ReportTable& table);
  void add_times(MemberWriter& out, const Interval& interval);

  const Setup& setup_;
  Format format_;
  const ProcessTable& processes_;
  Output& output_;
  std::optional<ReportMaker> maker_;
  std::unordered_set<u32> introduced_;  // the processes whose names `maker_` knows
  Calendar calendar_;
  bool is_first_ = true;
};

}  // namespace addrtop::top
