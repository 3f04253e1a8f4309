#pragma once

#include "capture/capture.h"
#include "events/source_plan.h"
#include "system/command.h"
#include "system/target.h"

namespace addrtop {

SourceRequest with_own_privileges(SourceRequest request);

RunInfo describe_live_run(const SourcePlan& plan, const Target& target);

// `plan`, `target` and `command`, which may be null, must outlive the capture. It does not start
// the command. On the mmap path it leaves all of `filter` to the caller.
std::unique_ptr<Capture> open_live_capture(const SourcePlan& plan, const Target& target,
                                           Command* command, const Filter& filter,
                                           const CaptureOptions& options);

}  // namespace addrtop
