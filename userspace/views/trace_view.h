#pragma once

#include "model/sink.h"
#include "views/format.h"
#include "views/json_writer.h"
#include "views/wall_clock.h"

namespace addrtop {

// The columns that say something about this run's samples.
Fields default_trace_columns(const RunInfo& info, const Format& format);

// Prints a line for each sample. It expects them in time order, with `processes` kept in step.
class TraceView final : public Sink {
 public:
  // With `wall_clock` a table shows local times, and the other formats begin with `wall_time`.
  TraceView(Fields columns, const Format& format, const RunInfo& info, Grouping sizes,
            const ProcessTable& processes, Output& output,
            std::optional<WallClock> wall_clock = {});

  [[nodiscard]] bool reads_symbols() const;

  void on_samples(SampleBatch batch) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& /*outcome*/) override { output_.flush(); }

 private:
  void print_heading();
  void print_json(const Sample& sample);
  void print_row(const Sample& sample);
  void print_line(const Sample& sample);
  void append_list_for_people(Field column, const Sample& sample);
  void append_for_people(Field column, const Cell& cell);

  void end_cell(std::size_t column, std::size_t start);
  Cell wall_time(const Sample& sample);
  [[nodiscard]] Cell cell(Field column, const Sample& sample) const;

  Fields columns_;
  bool names_branches_;
  bool prints_lead_up_;  // below each line of a table, in the place of a column
  Format format_;
  const RunInfo& info_;
  Grouping sizes_;
  const ProcessTable& processes_;
  Output& output_;
  std::unique_ptr<RowWriter> rows_;  // for a format of rows
  std::string list_;                 // a list as one cell of a row
  std::optional<u64> start_time_;
  std::optional<WallClock> wall_clock_;
  Calendar calendar_;
  bool has_heading_ = false;
  std::size_t overhang_ = 0;  // how far the cells of this line have run past their columns
};

// The fields of a sample that are lists: its call chain, branch stack and registers.

inline bool is_list(Field field) { return info_of(field).shape == Shape::list; }

// Adds the list, or null if the sample has none. `arch`, the sampled machine's, names the
// registers. With `processes`, branches have their names.
void add_list(JsonWriter& json, Field field, const Sample& sample, std::string_view arch,
              const ProcessTable* processes);
// Appends the list's items with spaces between them; nothing if the sample has none.
void append_list(std::string& out, Field field, const Sample& sample, std::string_view arch);

// Appends the call chain's functions, innermost first. A frame without a name keeps its address.
void append_named_chain(std::string& out, const Sample& sample, const ProcessTable& processes);

}  // namespace addrtop
