#include <fmt/format.h>

#include "analysis/sharing.h"
#include "analysis/study.h"
#include "model/error.h"

namespace addrtop {
namespace {

class SharingStudy final : public Study {
 public:
  explicit SharingStudy(const StudyContext& context)
      : sharing_(context.processes, context.request.grouping.line_size),
        top_(context.request.top) {}

  void begin(const RunInfo& info, u32 run, std::string_view input) override {
    sharing_.begin(info.host, run, input);
  }
  void on_samples(SampleBatch batch) override { sharing_.on_samples(batch); }
  void add_to(Report& report) const override;

 private:
  Sharing sharing_;
  std::size_t top_;
};

void SharingStudy::add_to(Report& report) const {
  const bool is_subject = report.subject == ReportRequest::Subject::sharing;
  // The timer tells the operation wherever there is one.
  const bool can_tell =
      sharing_.saw_accesses() || measures_time(report.info) || report.outcome.totals.kept == 0;
  if (!can_tell && is_subject) {
    throw usage_error(
        "--sharing needs samples that tell the thread, the time, the address and whether it was "
        "read or written, and none of these does",
        "record with --source timer, pebs, ibs or spe");
  }
  if (!can_tell) return;
  SharingReport found = sharing_.report(report.sort);
  std::vector<std::string>& warnings = report.outcome.warnings;
  if (sharing_.forgotten() != 0) {
    warnings.push_back(fmt::format(
        "{} of the least contended shared lines were dropped to save memory; --filter narrows the "
        "search",
        sharing_.forgotten()));
  }
  if (is_subject) {
    if (sharing_.saw_accesses() && !sharing_.saw_writes())
      warnings.emplace_back("no sample shows a write or HITM, so no line can have a verdict");
    report.row_count = found.lines.size();
  }
  found.most_listed = top_;
  report.sharing = std::make_shared<SharingReport>(std::move(found));
}

}  // namespace

std::unique_ptr<Study> study_sharing(const StudyContext& context) {
  const ReportRequest& request = context.request;
  const bool is_wanted = request.subject == ReportRequest::Subject::sharing ||
                         request.subject == ReportRequest::Subject::layouts ||
                         request.wants_advice();
  if (!is_wanted || context.info.aggregated) return nullptr;
  return std::make_unique<SharingStudy>(context);
}

}  // namespace addrtop
