#pragma once

#include <optional>
#include <string_view>

#include "model/integers.h"

namespace addrtop {

struct Variable {
  u64 address;
  u64 size;
};

// Looks through the files that `pid` has mapped, the program first. A C++ name may be demangled.
std::optional<Variable> find_variable(u32 pid, std::string_view name);

}  // namespace addrtop
