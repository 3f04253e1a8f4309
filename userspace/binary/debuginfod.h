#pragma once

#include <string_view>

#include "rings/unique_fd.h"

// Files from the servers of DEBUGINFOD_URLS. Without that variable nothing is asked of anyone.
namespace addrtop::debuginfod {

bool is_configured();
rings::UniqueFd fetch_binary(std::string_view build_id);
rings::UniqueFd fetch_debug_file(std::string_view build_id);

}  // namespace addrtop::debuginfod
