#include "cli/flag_values.h"

namespace addrtop::cli {

Subcommand export_subcommand() { return {"export", "", "", {}, nullptr}; }

}  // namespace addrtop::cli
