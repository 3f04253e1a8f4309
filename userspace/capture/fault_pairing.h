#pragma once

#include "capture/capture.h"
#include "events/source_plan.h"

namespace addrtop {

// Does on the mmap path what BPF does on the other: `raw` delivers each fault's entry and its
// completion, and the result delivers the completions with their latency.
std::unique_ptr<Capture> with_paired_faults(std::unique_ptr<Capture> raw, const SourcePlan& plan);

}  // namespace addrtop
