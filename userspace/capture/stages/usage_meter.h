#pragma once

#include "capture/capture.h"

namespace addrtop {

// Tells now and then how much memory and CPU time the sampled processes use, as process events.
std::unique_ptr<CaptureStage> make_usage_meter(Sink& next);

}  // namespace addrtop
