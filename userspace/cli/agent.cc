#include "cli/flag_values.h"

namespace addrtop::cli {

Subcommand agent_subcommand() { return {"agent", "", "", {}, nullptr}; }

}  // namespace addrtop::cli
