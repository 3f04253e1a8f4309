#include "cli/flag_values.h"

namespace addrtop::cli {

Subcommand top_subcommand() { return {"top", "", "", {}, nullptr}; }

}  // namespace addrtop::cli
