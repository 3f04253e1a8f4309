#pragma once

#include "model/sink.h"
#include "views/output.h"

namespace addrtop {

// The columns that say something about this run's samples.
Fields default_trace_columns(const RunInfo& info, Format format);

// Prints a line for each sample. It expects them in time order, with `processes` kept in step.
class TraceView final : public Sink {
 public:
  TraceView(Fields columns, Format format, const RunInfo& info, Grouping sizes,
            const ProcessTable& processes, Output& output);

  [[nodiscard]] bool reads_symbols() const;

  void on_samples(SampleBatch batch) override;
  void on_checkpoint(const Checkpoint& /*checkpoint*/) override { output_.flush(); }
  void on_end(const Outcome& /*outcome*/) override { output_.flush(); }

 private:
  void print_heading();
  void print_json(const Sample& sample);
  void print_cells(const Sample& sample);
  void append_for_people(Field column, const Cell& cell);

  void end_cell(std::size_t column, std::size_t start);
  [[nodiscard]] Cell cell(Field column, const Sample& sample) const;

  Fields columns_;
  Format format_;
  const RunInfo& info_;
  Grouping sizes_;
  const ProcessTable& processes_;
  Output& output_;
  std::optional<u64> start_time_;
  bool has_heading_ = false;
  std::size_t overhang_ = 0;  // how far the cells of this line have run past their columns
};

}  // namespace addrtop
