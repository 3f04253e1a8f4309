#pragma once

#include "capture/live/live_capture.h"

namespace addrtop {

// open_live_capture(), with all that `options` asks for beyond the source's
// own samples, such as unwound call chains and allocation sites.
std::unique_ptr<Capture> open_full_capture(const SourcePlan& plan, const Target& target,
                                           Command* command, const Filter& filter,
                                           const CaptureOptions& options);

// Turns the copies of stacks in samples from `host` into call chains.
std::unique_ptr<Capture> with_unwinding(std::unique_ptr<Capture> raw, const HostFacts& host,
                                        bool is_live);

}  // namespace addrtop
