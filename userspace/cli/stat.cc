#include "cli/flag_values.h"

namespace addrtop::cli {

Subcommand stat_subcommand() { return {"stat", "", "", {}, nullptr}; }

}  // namespace addrtop::cli
