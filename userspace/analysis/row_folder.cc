#include "analysis/row_folder.h"

namespace addrtop {

RowFolder::RowFolder(const Grouping& grouping, const ProcessTable& processes, Sink& next)
    : Stage(next),
      settings_(grouping.table_settings(slots)),
      by_mapping_(grouping.has(Field::mapping)),
      processes_(processes) {}

void RowFolder::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    if (has(*sample, AT_IS_ROW)) {
      rows_.add(*sample);
    } else if (settings_.by_identity != 0) {
      const u64 mapping = by_mapping_ ? processes_.mapping_name(*sample).value_or(~u32{0}) : 0;
      fold(*sample,
           at_identity(processes_.comm(*sample).data(), processes_.exec_count(*sample)) + mapping);
    } else {
      fold(*sample, 0);
    }
  }
  pass_on_rows();
}

void RowFolder::fold(Sample sample, u64 identity) {
  at_project(&settings_, &sample);
  if (!at_fits_slot(&sample)) {
    rows_.add_row(sample, 1, sample.latency);
    return;
  }
  if (sets_.empty()) sets_.resize(slots / AT_WAYS);
  holds_rows_ = true;
  at_slot row;
  at_slot_from_sample(&row, &sample, identity);
  at_set& set = sets_[at_set_index(&settings_, &row)];
  if (at_set_add(&settings_, &set, &row)) return;
  at_slot* victim = at_set_victim(&set);
  if (victim->count != 0) rows_.add_row(*victim);
  *victim = row;
}

void RowFolder::on_checkpoint(const Checkpoint& checkpoint) {
  if (emptyings_.is_due(now())) empty_table();
  // What the table still holds is not settled for whoever comes next.
  if (!holds_rows_) settled_time_ = checkpoint.settled_time;
  Stage::on_checkpoint({checkpoint.totals, settled_time_});
}

void RowFolder::on_end(const Outcome& outcome) {
  empty_table();
  Stage::on_end(outcome);
}

void RowFolder::empty_table() {
  if (!std::exchange(holds_rows_, false)) return;
  rows_.take_rows(sets_);
  pass_on_rows();
}

void RowFolder::pass_on_rows() {
  if (!rows_.empty()) Stage::on_samples(rows_.batch());
  rows_.clear();
}

}  // namespace addrtop
