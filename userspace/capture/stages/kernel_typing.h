#pragma once

#include "capture/capture.h"

namespace addrtop {

class NameProbes;

// Adds the events that give the kernel's samples their types, and its per-CPU data their names. A
// thread of its own finds them, and a checkpoint settles no sample that has waited for it less than
// `patience` ns. `probes` must outlive the stage. `is_sharded` if it sees only the first sample at
// each ip.
std::unique_ptr<CaptureStage> make_kernel_typing(NameProbes& probes, u64 patience, bool is_sharded,
                                                 Sink& next);

}  // namespace addrtop
