#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "model/extra_state.h"
#include "model/grouping.h"

namespace addrtop {

enum class LatencyUnit { none, cycles, ns };

// Physical memory from `start` up to `end`.
struct NodeRange {
  u64 start;
  u64 end;
  u64 node;
};

struct NodeCpus {
  u64 node;
  std::string cpus;  // as in "0-3,8"; empty for a node that has only memory
};

// A cache for data, as one CPU sees it.
struct CacheSize {
  u64 level;
  u64 bytes;
};

// The machine on which the samples were taken. An empty string or a 0 is unknown.
struct HostFacts {
  std::string name;
  std::string kernel;
  std::string kernel_build_id;  // in hex
  std::string arch;
  std::string cpu_model;
  u64 cpus = 0;
  u64 cpu_khz = 0;  // nominal; turns a threshold in time into cycles
  u64 page_size = 0;
  u64 line_size = 0;
  // Sorted. With several nodes, they are gathered only for samples with physical addresses.
  std::vector<NodeRange> nodes{};
  std::vector<NodeCpus> node_cpus{};
  std::vector<CacheSize> caches{};  // the nearest first
  std::string huge_page_mode{};     // of transparent huge pages: always, madvise or never
};

// A run's place in an MPI job or a Slurm step.
struct JobPlace {
  std::optional<u64> rank{};   // none outside a job
  std::optional<u64> ranks{};  // how many the job has, if the launcher tells
  std::string id{};            // the same for all ranks of one job; empty if the launcher has none
};

// What is known of a run before its first sample.
struct RunInfo {
  std::string source;
  std::string path;
  std::string replay_of;  // the source that first took the samples of a replay
  std::string target;
  std::vector<std::string> events;
  std::vector<std::string> filters;  // all that the samples have passed
  LatencyUnit latency_unit = LatencyUnit::none;
  std::string hardware_filter;        // what never became a sample, and so is not in `seen`
  bool is_user_mode_only = false;     // for want of the right to sample the kernel
  std::vector<std::string> counters;  // read with each sample
  ExtraState extra;
  std::optional<u64> start_time;       // on the samples' clock
  std::optional<u64> start_wall_time;  // the same moment, in ns since 1970
  std::optional<Grouping> aggregated;  // set where rows stand in for samples
  HostFacts host;
  JobPlace job{};
};

// Counts of samples, never of rows.
struct Totals {
  u64 filtered = 0;
  u64 kept = 0;
  u64 lost = 0;
  u64 filtered_latency_sum = 0;
  u64 filtered_latency_max = 0;
  u64 throttled_ns = 0;
  u64 lost_process_events = 0;
  // The target's real CPU time, and the part of it that the timer's ticks stand for, filtered or
  // not.
  // Both are 0 for other sources, and where the real time is unknown.
  u64 target_cpu_ns = 0;
  u64 sampled_cpu_ns = 0;
  u64 watched_ns = 0;  // under a budget, the time in which a rare slow event would have been seen
  std::optional<u64> skipped;  // by the kernel, before our program ran; known at period 1

  [[nodiscard]] u64 seen() const { return filtered + kept + lost; }
  [[nodiscard]] u64 unseen_cpu_ns() const {
    return target_cpu_ns - std::min(target_cpu_ns, sampled_cpu_ns);
  }

  // The members that add up over the parts of a run.
  static constexpr std::array sums{&Totals::filtered,      &Totals::kept,
                                   &Totals::lost,          &Totals::filtered_latency_sum,
                                   &Totals::throttled_ns,  &Totals::lost_process_events,
                                   &Totals::target_cpu_ns, &Totals::sampled_cpu_ns,
                                   &Totals::watched_ns};

  // What has been added since `before`. The maximum stays that of the whole run.
  [[nodiscard]] Totals since(const Totals& before) const {
    Totals part = *this;
    for (const auto sum : sums) part.*sum -= std::min(part.*sum, before.*sum);
    if (skipped) part.skipped = *skipped - std::min(*skipped, before.skipped.value_or(0));
    return part;
  }

  Totals& operator+=(const Totals& more) {
    for (const auto sum : sums) this->*sum += more.*sum;
    filtered_latency_max = std::max(filtered_latency_max, more.filtered_latency_max);

    if (more.skipped) skipped = skipped.value_or(0) + *more.skipped;
    return *this;
  }
};

// How a run ended.
struct Outcome {
  Totals totals;
  bool complete = true;  // false if a file was cut short or damaged
  std::vector<std::string> warnings{};

  Outcome& operator+=(const Outcome& more) {
    totals += more.totals;
    complete = complete && more.complete;
    warnings.insert(warnings.end(), more.warnings.begin(), more.warnings.end());
    return *this;
  }
};

}  // namespace addrtop
