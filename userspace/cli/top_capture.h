#pragma once

#include "capture/live/live_source.h"
#include "cli/options.h"

namespace addrtop::cli {

// Makes the whole system the target if none is given. Throws if this user may not watch it.
Options with_default_target(Options options);

// Chooses between plain samples and counts made in the kernel, and sizes the rings for that.
void suit_capture_to_top(const Options& options, const LiveSource* live, CaptureOptions& capture);

}  // namespace addrtop::cli
