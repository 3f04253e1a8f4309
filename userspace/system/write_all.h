#pragma once

#include <optional>
#include <string_view>

#include "model/integers.h"

namespace addrtop {

// Writes all bytes, despite short or interrupted writes and a full pipe. Returns 0 or an errno.
[[nodiscard]] int write_all(int fd, std::string_view bytes, std::optional<u64> offset = {});

}  // namespace addrtop
