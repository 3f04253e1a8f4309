#pragma once

#include "capture/live/live_source.h"

namespace addrtop::cli {

// Whether each sample of the run can go from its ring to the file without the process table, which
// only one thread has. If not, and several consumers were asked for, that is a usage error.
bool can_be_sharded(const LiveSource* live, const CaptureOptions& options);

// `store`, behind a table of its own if the run stores counts.
std::shared_ptr<Sink> shard_sink_for(const RunInfo& info, std::shared_ptr<Sink> store);

}  // namespace addrtop::cli
