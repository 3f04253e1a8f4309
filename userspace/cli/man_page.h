#pragma once

#include <span>

#include "cli/flags.h"

namespace addrtop::cli {

// addrtop(1) in roff, from the definitions that --help shows too.
std::string man_page(std::span<const Subcommand> subcommands, std::string_view version);

}  // namespace addrtop::cli
