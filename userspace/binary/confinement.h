#pragma once

#include <functional>
#include <span>

#include "rings/unique_fd.h"

namespace addrtop {

// Whether the kernel has Landlock, and we can safely ask for it.
bool can_confine_opens();

// Runs `work` so that it can open these files and no others, whatever its paths lead to by then.
// That is for a library which opens paths by itself. Without Landlock it runs unconfined.
void with_opens_confined_to(std::span<const rings::UniqueFd> files,
                            const std::function<void()>& work);

}  // namespace addrtop
