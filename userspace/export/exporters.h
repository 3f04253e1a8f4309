#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "model/process_table.h"
#include "model/sample.h"
#include "model/sink.h"
#include "system/output.h"

namespace addrtop {

// What the size of a stack is, where a format has one.
enum class Weighing { period, samples, latency };

// All of it outlives the exporter.
struct ExportJob {
  const RunInfo& info;
  const ProcessTable& processes;
  Output& output;
  int fd;  // that of `output`, for a format that has a writer of its own
  Weighing weighing;
};

// A value of export's --format.
struct ExportFormat {
  std::string_view name;
  std::string_view help{};      // what the name does not say, if anything
  std::string_view usual_path;  // "-" makes it text, which may go to a terminal
  // Makes the sink that writes a run. The sink needs time order, with `processes` at the time of
  // the samples, and has written everything when on_end() returns.
  std::unique_ptr<Sink> (*make)(const ExportJob& job);
  // Throws a usage error if the format cannot hold a file of counts, which `holds` describes.
  void (*check_counts)(const RunInfo& info, const std::string& holds) = nullptr;
  // What the user must know about a file with latencies in ns, if anything.
  std::string_view remark_on_ns{};
  bool weighs_stacks = false;  // rather than holding the samples
};

// Each format is defined in a file of its own.
extern const ExportFormat pprof_format, folded_format, perf_format, archive_format;
inline auto export_formats() {
  return std::array{pprof_format, folded_format, perf_format, archive_format};
}

// The sink of perf_format, which needs no names. `output` must be able to seek.
std::unique_ptr<Sink> make_perf_exporter(const RunInfo& info, Output& output);

// ExportFormat::make for a class whose constructor takes the job.
template <typename Exporter>
std::unique_ptr<Sink> make_exporter(const ExportJob& job) {
  return std::make_unique<Exporter>(job);
}

// Whether the run's samples, or its rows of counts, still tell `field`.
inline bool tells(const RunInfo& info, Field field) {
  return !info.aggregated || info.aggregated->can_answer(field, *info.aggregated);
}

// The outermost frame of a chain that stops short, so that its last caller is not taken for a root.
constexpr std::string_view incomplete_frame = "[incomplete]";
constexpr std::string_view unknown_frame = "[unknown]";

inline bool is_incomplete(const Sample& sample) {
  return has(sample, AT_CHAIN_BROKEN) || has(sample, AT_CHAIN_CUT);
}

// Calls `visit` with an address in the sampled instruction, then with one in each call.
template <typename Visit>
void for_each_instruction(const Sample& sample, Visit visit) {
  const bool has_ip = has(sample, AT_HAS_IP);
  if (has_ip) visit(sample.ip);
  for (const at_extra_kind side : {AT_EXTRA_KERNEL_CHAIN, AT_EXTRA_USER_CHAIN}) {
    const auto chain = extra_block(sample, side);
    const bool is_own_side = has_ip && has(sample, AT_IN_KERNEL) == (side == AT_EXTRA_KERNEL_CHAIN);
    // A precise sample of user code can be delivered in the kernel, which is then no caller.
    if (chain.empty() || (has_ip && !is_own_side && side == AT_EXTRA_KERNEL_CHAIN)) continue;
    if (!is_own_side) visit(chain[0]);
    for (const u64 return_address : chain.subspan(1)) {
      if (return_address != 0) visit(return_address - 1);
    }
  }
}

// The sums over the samples of one stack, or of all.
struct StackSums {
  u64 samples = 0;
  u64 periods = 0;
  u64 latencies = 0;
  double weighted_latency = 0;

  void add(const Sample& sample) {
    samples += count_of(sample);
    periods += sample.period;
    if (!has(sample, AT_HAS_LATENCY)) return;
    latencies += latency_sum_of(sample);
    weighted_latency += static_cast<double>(latency_sum_of(sample)) *
                        static_cast<double>(sample.period) /
                        static_cast<double>(std::max<u64>(count_of(sample), 1));
  }

  // Latency is shared out by period, as in a report, and still adds up to that of all samples.
  [[nodiscard]] u64 value(Weighing weighing, const StackSums& all) const {
    if (weighing != Weighing::latency) return weighing == Weighing::period ? periods : samples;
    if (weighted_latency <= 0) return 0;
    const double part =
        weighted_latency / all.weighted_latency * static_cast<double>(all.latencies);
    return static_cast<u64>(std::min(part + 0.5, 9e18));
  }
};

// Numbers that stand for a stack and its labels.
using PathKey = std::vector<u32>;

struct PathHash {
  std::size_t operator()(const PathKey& key) const {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(u32)});
  }
};

}  // namespace addrtop
