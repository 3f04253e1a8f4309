#pragma once

#include "analysis/report_request.h"
#include "cli/report_diff.h"

namespace addrtop::cli {

// The flags that only `report` has.
struct ReportFlags {
  std::optional<std::string> output;
  std::optional<SortBy> sort;
  std::optional<std::size_t> top;
  ReportRequest::Subject subject = ReportRequest::Subject::keys;
  std::string subject_flag;  // the one that chose the subject
  std::string subject_name;
  DiffFlags diff;
};

ReportRequest request_for(const Options& options, const ReportFlags& flags, const RunInfo& info);

}  // namespace addrtop::cli
