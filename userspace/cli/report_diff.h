#pragma once

#include <memory>

#include "cli/flags.h"

// `report --diff`.
namespace addrtop::cli {

struct ReportFlags;

struct DiffFlags {
  std::vector<std::string> compared;

  [[nodiscard]] bool is_asked_for() const { return !compared.empty(); }
};

FlagGroup diff_flags(const std::shared_ptr<DiffFlags>& flags);
// Returns the exit status.
int compare_files(const Options& options, const ReportFlags& flags);

}  // namespace addrtop::cli
