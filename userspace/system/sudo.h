#pragma once

#include <optional>

#include "model/integers.h"

// What sudo says of the user who called it.
namespace addrtop {

bool is_root_by_sudo();

// The caller's ids; nothing unless we are root by sudo, and its variable holds an id.
std::optional<u32> invoking_uid();
std::optional<u32> invoking_gid();

}  // namespace addrtop
