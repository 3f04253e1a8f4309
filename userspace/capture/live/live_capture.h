#pragma once

#include "capture/capture.h"
#include "sources/source_plan.h"
#include "system/target.h"

namespace addrtop {

// Opens the plan's events on the target, with every stage that its samples need, and sets the start
// times of `info`. This is the one capture engine, for the program and the library alike. The plan,
// the target, the filter and `command`, which may be null, must outlive the capture.
std::unique_ptr<Capture> open_live_capture(const SourcePlan& plan, const Target& target,
                                           Command* command, const Filter& filter,
                                           CaptureOptions options, const PageLookups& lookups,
                                           RunInfo& info);

}  // namespace addrtop
