#pragma once

#include <memory>

#include "model/process_table.h"
#include "model/sink.h"
#include "system/output.h"

namespace addrtop {

// A value of export's --format.
struct ExportFormat {
  std::string_view name;
  std::string_view help{};      // what the name does not say, if anything
  std::string_view usual_path;  // "-" makes it text, which may go to a terminal
  // Makes the sink that writes a run. The sink needs time order, with `processes` at the time of
  // the samples, and has written everything when on_end() returns. The arguments outlive it.
  std::unique_ptr<Sink> (*make)(const RunInfo& info, const ProcessTable& processes, Output& output);
  // Throws a usage error if the format cannot hold a file of counts, which `holds` describes.
  void (*check_counts)(const RunInfo& info, const std::string& holds) = nullptr;
  // What the user must know about a file with latencies in ns, if anything.
  std::string_view remark_on_ns{};
};

// Each format is defined in a file of its own.
extern const ExportFormat pprof_format, folded_format, perf_format;
inline auto export_formats() { return std::array{pprof_format, folded_format, perf_format}; }

// The sink of perf_format, which needs no names. `output` must be able to seek.
std::unique_ptr<Sink> make_perf_exporter(const RunInfo& info, Output& output);

// ExportFormat::make for a class whose constructor takes the same arguments.
template <typename Exporter>
std::unique_ptr<Sink> make_exporter(const RunInfo& info, const ProcessTable& processes,
                                    Output& output) {
  return std::make_unique<Exporter>(info, processes, output);
}

// Whether the run's samples, or its rows of counts, still tell `field`.
inline bool tells(const RunInfo& info, Field field) {
  return !info.aggregated || info.aggregated->can_answer(field, *info.aggregated);
}

}  // namespace addrtop
