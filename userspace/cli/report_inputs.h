#pragma once

#include <list>

#include "analysis/report_maker.h"
#include "cli/file_run.h"
#include "symbols/named_processes.h"

namespace addrtop::cli {

// The files of one report, opened, and what is made of them.
class ReportInputs {
 public:
  // Throws a usage error for files that cannot be added up.
  ReportInputs(std::span<const std::string> paths, const FilterRequest& filter,
               const BranchRequest& branches = {});

  // Describes the files as one run.
  [[nodiscard]] const RunInfo& info() const { return info_; }

  // Reads the files, once. Throws a usage error if one lacks what `request` needs. The report's
  // texts live as long as this object.
  Report read(const ReportRequest& request);
  // The analyses, which exist after read().
  [[nodiscard]] const ReportMaker& maker() const { return *maker_; }
  [[nodiscard]] std::vector<NameGap> name_gaps() const { return named_.name_gaps(); }

 private:
  void check(const ReportRequest& request) const;

  std::list<FileRun> files_;
  RunInfo info_;
  NamedProcesses named_;
  std::optional<ReportMaker> maker_;
};

// Throws a usage error if `output` is one of `inputs`.
void refuse_to_replace(std::span<const std::string> inputs, const std::string& output);

}  // namespace addrtop::cli
