#pragma once

#include <memory>

#include "export/byte_output.h"
#include "model/process_table.h"
#include "model/sink.h"

// Sinks that write a run in another tool's format. Each needs time order, with `processes` at the
// time of the samples, and has written everything when on_end() returns. Its arguments outlive it.
namespace addrtop {

std::unique_ptr<Sink> make_pprof_exporter(const RunInfo& info, const ProcessTable& processes,
                                          ByteOutput& output);
std::unique_ptr<Sink> make_folded_exporter(const RunInfo& info, const ProcessTable& processes,
                                           ByteOutput& output);
// Not for rows of counts. `output` must be able to seek.
std::unique_ptr<Sink> make_perf_exporter(const RunInfo& info, ByteOutput& output);

// Whether the run's samples, or its rows of counts, still tell `field`.
inline bool tells(const RunInfo& info, Field field) {
  return !info.aggregated || info.aggregated->can_answer(field, *info.aggregated);
}

}  // namespace addrtop
