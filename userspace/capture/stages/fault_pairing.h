#pragma once

#include "capture/budget/slice_gate.h"
#include "capture/capture.h"

namespace addrtop {

// Does on the mmap path what BPF does on the other: `raw` delivers each fault's entry and its
// completion, and the result delivers the completions with their latency. `gate` is that of `raw`,
// or null without a budget.
std::unique_ptr<Capture> with_paired_faults(std::unique_ptr<Capture> raw, const SourcePlan& plan,
                                            SliceGate* gate);

}  // namespace addrtop
