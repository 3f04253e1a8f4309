#pragma once

#include "analysis/report_maker.h"
#include "cli/input_files.h"
#include "symbols/named_processes.h"

namespace addrtop::cli {

// The files of one report, and what is made of them.
class ReportInputs {
 public:
  // Throws a usage error for files that cannot be added up.
  ReportInputs(std::span<const std::string> paths, const FilterRequest& filter,
               const BranchRequest& branches = {});

  // Describes the files as one run.
  [[nodiscard]] const RunInfo& info() const { return info_; }

  // The files, with a job's folder replaced by those in it.
  [[nodiscard]] std::vector<std::string> paths() const;

  // Reads the files, once. Throws a usage error if one lacks what `request` needs. The report's
  // texts live as long as this object.
  Report read(ReportRequest request);
  // The analyses, which exist after read().
  [[nodiscard]] const ReportMaker& maker() const { return *maker_; }
  [[nodiscard]] std::vector<NameGap> name_gaps() const { return named_.name_gaps(); }

 private:
  void check(const ReportRequest& request) const;

  FilterRequest filter_;
  BranchRequest branches_;
  InputFiles inputs_;
  RunInfo info_;
  NamedProcesses named_;
  std::optional<ReportMaker> maker_;
};

// Throws a usage error if `output` is one of `inputs`.
void refuse_to_replace(std::span<const std::string> inputs, const std::string& output);

}  // namespace addrtop::cli
