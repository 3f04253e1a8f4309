#pragma once

#include <memory>

#include "cli/flags.h"

// `report --diff`.
namespace addrtop::cli {

struct ReportFlags;

struct DiffFlags {
  std::vector<std::string> compared;
  std::vector<std::string> against;
  std::optional<double> noise;
  std::optional<double> most_growth;

  [[nodiscard]] bool is_asked_for() const {
    return !compared.empty() || !against.empty() || noise || most_growth;
  }
};

FlagGroup diff_flags(const std::shared_ptr<DiffFlags>& flags);
// Returns the exit status.
int compare_files(const Options& options, const ReportFlags& flags);

}  // namespace addrtop::cli
