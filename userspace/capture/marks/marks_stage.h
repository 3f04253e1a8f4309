#pragma once

#include "capture/capture.h"
#include "system/target.h"

namespace addrtop {

// A stage that adds the regions and ranges which the sampled programs mark through the library.
// `has_perfs_clock` says that the samples have that clock, and not CLOCK_MONOTONIC as marks do.
std::unique_ptr<CaptureStage> make_marks_stage(const Target& target, bool has_perfs_clock,
                                               Sink& next);

}  // namespace addrtop
