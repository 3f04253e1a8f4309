#pragma once

#include "capture/capture.h"

namespace addrtop {

// Adds the regions and ranges that the sampled programs mark through the library.
std::unique_ptr<Capture> with_marks(std::unique_ptr<Capture> raw, const CaptureOptions& options);

}  // namespace addrtop
