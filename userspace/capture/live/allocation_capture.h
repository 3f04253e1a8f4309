#pragma once

#include "capture/live/live_capture.h"

namespace addrtop {

// As open_live_capture(), for options with `allocations`. It loads the command.
std::unique_ptr<Capture> open_allocation_capture(const SourcePlan& plan, const Target& target,
                                                 Command* command, const Filter& filter,
                                                 CaptureOptions options);

}  // namespace addrtop
