#include "analysis/report_maker.h"

namespace addrtop {

using Subject = ReportRequest::Subject;

ReportMaker::ReportMaker(ReportRequest request, RunInfo info, const ProcessTable& processes)
    : request_(std::move(request)), info_(std::move(info)), ranking_(request_.grouping, processes) {
  const Grouping& grouping = request_.grouping;
  if (request_.subject == Subject::branches) branches_.emplace(processes, ranking_);
  if (request_.compares_ranks && request_.subject == Subject::keys)
    ranking_.compare_ranks(request_.sort);
  for (const auto make : study_makers) {
    if (auto study = make({request_, info_, processes})) studies_.push_back(std::move(study));
  }
  if (request_.has_pictures) {
    HeatMap::Shape shape;
    if (info_.aggregated) shape.column_ns = info_.aggregated->interval;
    // A coarser address could lie outside its mapping.
    if (!info_.aggregated || info_.aggregated->can_answer(Field::page, grouping))
      heat_map_.emplace(processes, shape);
    if (info_.extra.has_call_chains()) call_tree_.emplace(processes);
    programs_.emplace(processes);
  }
  if (measures_time(info_)) {
    const bool names_functions =
        !studies_.empty() || std::ranges::any_of(grouping.keys, names_code);
    time_split_.emplace(names_functions ? &processes : nullptr);
  }
}

bool ReportMaker::needs_order() const {
  const Grouping& grouping = request_.grouping;
  return std::ranges::any_of(grouping.keys, has_names) || grouping.needs_types() ||
         !studies_.empty() || request_.has_pictures || branches_.has_value();
}

void ReportMaker::begin(const RunInfo& info, const std::string& input) {
  const auto run = static_cast<u32>(std::ranges::find(inputs_, input) - inputs_.begin());
  if (run == inputs_.size()) inputs_.push_back(input);
  ranking_.begin(info, run, inputs_[run]);
  if (time_split_) time_split_->begin(info, run);
  for (const auto& study : studies_) study->begin(info, run, inputs_[run]);
  if (heat_map_) heat_map_->begin(run);
}

void ReportMaker::on_samples(SampleBatch batch) {
  branches_ ? branches_->on_samples(batch) : ranking_.on_samples(batch);
  if (time_split_) time_split_->on_samples(batch);
  for (const auto& study : studies_) study->on_samples(batch);
  if (heat_map_) heat_map_->on_samples(batch);
  if (call_tree_) call_tree_->on_samples(batch);
  if (programs_) programs_->on_samples(batch);
}

void ReportMaker::on_process_event(const ProcessEvent& event) {
  ranking_.on_process_event(event);
  for (const auto& study : studies_) study->on_process_event(event);
}

void ReportMaker::on_end(const Outcome& outcome) {
  shards_.merge();
  ranking_.on_end(outcome);
}

SinkShards ReportMaker::shards() {
  if (needs_order() || time_split_ || !ranking_.can_be_sharded()) return {};
  return {[this] { return shards_.of_this_thread(); }, ranking_.unread_fields()};
}

Report ReportMaker::report() const {
  Report report = ranking_.report(info_, request_.sort, request_.top);
  report.subject = request_.subject;
  if (branches_) {
    report.branches = branches_->rows(request_.sort, request_.top);
    report.row_count = branches_->size();
  }
  if (programs_) report.programs = programs_->names();
  if (time_split_) report.time = time_split_->report(request_.top);
  for (const auto& study : studies_) study->add_to(report);
  return report;
}

}  // namespace addrtop
