#pragma once

#include <span>

#include "cli/flags.h"

namespace addrtop::cli {

// Each subcommand is defined in the file of its name.
Subcommand top_subcommand();
Subcommand record_subcommand();
Subcommand trace_subcommand();
Subcommand report_subcommand();
Subcommand export_subcommand();
Subcommand agent_subcommand();
Subcommand stat_subcommand();
Subcommand list_subcommand();
Subcommand doctor_subcommand();

inline std::vector<Subcommand> subcommands() {
  return {top_subcommand(),    record_subcommand(), trace_subcommand(),
          report_subcommand(), export_subcommand(), agent_subcommand(),
          stat_subcommand(),   list_subcommand(),   doctor_subcommand()};
}

// addrtop(1) in roff, from the definitions that --help shows too.
std::string man_page(std::span<const Subcommand> subcommands, std::string_view version);

}  // namespace addrtop::cli
