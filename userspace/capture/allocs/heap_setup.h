#pragma once

#include "capture/capture.h"
#include "sources/source_plan.h"
#include "system/target.h"

namespace addrtop {

// Throws a usage error unless --allocs goes with this plan and target.
void check_allocation_request(const SourcePlan& plan, const Target& target);

// Probes the target's allocators, for a stage that names their blocks. If the target is `command`,
// that must be loaded.
std::unique_ptr<CaptureStage> make_heap_stage(const Target& target, const Command* command,
                                              const CaptureOptions& options, const RunInfo& info,
                                              Sink& next);

}  // namespace addrtop
