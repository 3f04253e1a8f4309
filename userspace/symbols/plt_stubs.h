#pragma once

#include <functional>

#include "binary/binary.h"

namespace addrtop {

// Visits the stubs through which a file calls other files, each with the symbol that it leads to.
void for_each_plt_stub(const Binary& binary,
                       const std::function<void(std::string_view target, Bounds)>& visit);

}  // namespace addrtop
