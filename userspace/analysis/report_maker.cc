#include "analysis/report_maker.h"

#include <fmt/format.h>

#include "model/error.h"

namespace addrtop {

using Subject = ReportRequest::Subject;

ReportMaker::ReportMaker(ReportRequest request, RunInfo info, const ProcessTable& processes)
    : request_(std::move(request)), info_(std::move(info)), ranking_(request_.grouping, processes) {
  const Grouping& grouping = request_.grouping;
  if (request_.subject == Subject::branches) branches_.emplace(ranking_);
  const bool wants_sharing =
      request_.subject == Subject::sharing || request_.has_pictures || grouping.has_details();
  if (wants_sharing && !info_.aggregated) sharing_.emplace(processes, grouping.line_size);
  if (request_.has_pictures) {
    HeatMap::Shape shape;
    if (info_.aggregated) shape.column_ns = info_.aggregated->interval;
    // A coarser address could lie outside its mapping.
    if (!info_.aggregated || info_.aggregated->can_answer(Field::page, grouping))
      heat_map_.emplace(processes, shape);
    if (info_.extra.has_call_chains()) call_tree_.emplace(processes);
  }
  if (measures_time(info_)) {
    const bool names_functions = sharing_ || std::ranges::any_of(grouping.keys, names_code);
    time_split_.emplace(names_functions ? &processes : nullptr);
  }
}

bool ReportMaker::needs_order() const {
  const Grouping& grouping = request_.grouping;
  return std::ranges::any_of(grouping.keys, has_names) || grouping.needs_types() || sharing_ ||
         heat_map_;
}

void ReportMaker::begin(const RunInfo& info, const std::string& input) {
  const auto run = static_cast<u32>(std::ranges::find(inputs_, input) - inputs_.begin());
  if (run == inputs_.size()) inputs_.push_back(input);
  ranking_.begin(info, run, inputs_[run]);
  if (time_split_) time_split_->begin(info, run);
  if (sharing_) sharing_->begin(run, inputs_[run]);
  if (heat_map_) heat_map_->begin(run);
}

void ReportMaker::on_samples(SampleBatch batch) {
  branches_ ? branches_->on_samples(batch) : ranking_.on_samples(batch);
  if (time_split_) time_split_->on_samples(batch);
  if (sharing_) sharing_->on_samples(batch);
  if (heat_map_) heat_map_->on_samples(batch);
  if (call_tree_) call_tree_->on_samples(batch);
}

void ReportMaker::add_sharing(Report& report) const {
  const bool is_subject = request_.subject == Subject::sharing;
  // The timer tells the operation wherever there is one.
  const bool can_tell =
      sharing_->saw_accesses() || measures_time(info_) || report.outcome.totals.kept == 0;
  if (!can_tell && is_subject) {
    throw usage_error(
        "--sharing needs samples that tell the thread, the time, the address and whether it was "
        "read or written, and none of these does",
        "record with --source timer, pebs, ibs or spe");
  }
  if (!can_tell) return;
  std::vector<SharingRow> rows = sharing_->rows(request_.sort);
  std::vector<std::string>& warnings = report.outcome.warnings;
  if (sharing_->forgotten() != 0) {
    warnings.push_back(fmt::format(
        "{} of the least contended shared lines were dropped to save memory; --filter narrows the "
        "search",
        sharing_->forgotten()));
  }
  if (is_subject) {
    if (sharing_->saw_accesses() && !sharing_->saw_writes())
      warnings.emplace_back("no sample shows a write or HITM, so no line can have a verdict");
    report.row_count = rows.size();
    report.ranks_sharing = true;
  }
  keep_first(rows, request_.top);
  report.sharing = std::move(rows);
}

Report ReportMaker::report() const {
  Report report = ranking_.report(info_, request_.sort, request_.top);
  if (branches_) {
    report.branches = branches_->rows(request_.sort, request_.top);
    report.row_count = branches_->size();
  }
  if (time_split_) report.time = time_split_->report(request_.top);
  if (sharing_) add_sharing(report);
  return report;
}

}  // namespace addrtop
