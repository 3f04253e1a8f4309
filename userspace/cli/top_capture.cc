#include <numeric>

#include "cli/capture_run.h"
#include "cli/flag_values.h"
#include "system/privileges.h"

namespace addrtop::cli {
namespace {

// Up to this many samples a second on each CPU, plain ones cost less than emptying tables. They
// also keep the width and the snoop result that tell sharing best.
constexpr u64 low_rate = 4000;
// Threads that share a line must meet in consecutive rows.
constexpr u64 longest_row = 50'000'000;

bool has_low_rate(const SourceRequest& request, const SourceKind& source) {
  if (request.frequency) return *request.frequency <= low_rate;
  if (source.measure == Measure::time)
    return request.period.value_or(ns_per_second) >= ns_per_second / low_rate;
  return source.hardware != Driver::generic && !request.period;
}

}  // namespace

Options with_default_target(Options options) {
  if (!options.target.empty() || options.replay) return options;
  if (const auto obstacle = obstacle_to_perf(current_privileges(), true)) {
    throw failure(
        fmt::format("without a target, top watches the whole system; {}", obstacle->what()),
        obstacle->fix());
  }
  options.target.all = true;
  return options;
}

// What was said of one source's events, rate and latencies would mean something else to another.
Options with_other_source(Options options, bool has_faults) {
  options.source.path = std::exchange(options.source, {}).path;
  if (!has_faults) options.source.source = &faults_source;
  options.filter.min_latency.reset();
  options.sort = SortBy::samples;
  std::erase(options.keys, Field::fault);
  return options;
}

void suit_capture_to_top(const Options& options, const LiveSource* live, CaptureOptions& capture) {
  capture.grouping.reset();
  capture.describes_memory = true;
  if (live == nullptr || live->plan().path != Path::bpf ||
      live->plan().extra.needs_single_samples())
    return;
  const RunInfo& info = live->info();
  const SourceKind& source = *live->plan().source;
  const bool is_slow = has_low_rate(options.source, source);
  // Every named key follows from these, so the user can change the grouping at any time.
  Fields keys = parse_keys("addr,ip,thread,op,cgroup,cpu");
  if (!is_slow && live->can_count_in_kernel(keys)) {
    if (source.measure == Measure::faults) keys.push_back(Field::fault);
    if (contains(options.keys, Field::pagesize)) keys.push_back(Field::pagesize);
    Grouping& grouping = capture.grouping.emplace(grouping_for(options, keys, info));
    grouping.interval = std::gcd(grouping.interval, longest_row);
  }
  // A ring is mapped twice, and all of it counts as resident.
  if (capture.ring_size || source.hardware == Driver::spe) return;
  const bool is_steady = is_slow && source.measure == Measure::time;
  const std::size_t largest = std::size_t{is_steady ? 256U : 2048U} << 10;
  capture.ring_size =
      std::clamp(std::bit_floor(4 * largest / std::max<std::size_t>(info.host.cpus, 1)),
                 largest / (is_steady ? 4 : 8), largest);
}

}  // namespace addrtop::cli
