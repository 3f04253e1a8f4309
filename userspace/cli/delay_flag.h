#pragma once

#include "cli/flags.h"

namespace addrtop::cli {

// The flags of a target with --delay, which only `record` has.
FlagGroup delayed_target_flags();

}  // namespace addrtop::cli
