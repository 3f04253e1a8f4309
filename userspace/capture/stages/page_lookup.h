#pragma once

#include "capture/capture.h"

namespace addrtop {

// Gives samples the size and the NUMA node of their pages, where the source has not. It asks the
// kernel once a batch has arrived, so no stage before it should hold samples back for long.
std::unique_ptr<CaptureStage> make_page_lookup(const PageLookups& lookups, const HostFacts& host,
                                               Sink& next);

}  // namespace addrtop
