#pragma once

#include "capture/budget/slice_weigher.h"
#include "capture/capture.h"

namespace addrtop {

// A stage that does on the mmap path what BPF does on the other: it takes each fault's entry and
// its completion, and passes on the completion with its latency. `weigher` is null without a
// budget.
std::unique_ptr<CaptureStage> make_fault_pairing(const SourcePlan& plan, SliceWeigher* weigher,
                                                 Sink& next);

}  // namespace addrtop
