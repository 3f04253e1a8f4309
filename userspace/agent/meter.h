#pragma once

#include "agent/contention.h"
#include "agent/cpu_speeds.h"
#include "agent/figures.h"
#include "agent/function_labels.h"
#include "agent/member_labels.h"
#include "agent/roster.h"

namespace addrtop::agent {

LatencyScale latency_scale_of(const RunInfo& info);

// Counts one source's samples by their labels. They come in time order, with the roster in step.
class Meter {
 public:
  Meter(const RunInfo& info, Roster& roster, CpuSpeeds& speeds, SeriesLimits limits,
        MemberFinder& members);

  void add(SampleBatch batch);
  // `time` is on the samples' clock.
  [[nodiscard]] SourceFigures figures(u64 time);
  // Forgets the ids of names, after the roster has been renewed.
  void forget_names();

 private:
  struct Owner {
    u64 life = 0;
    u32 cgroup = 0;
    std::optional<u32> name;
    SeriesKey key;  // the cgroup and the process
  };

  const SeriesKey& owner_of(const Sample& sample);
  std::string cgroup_of(const Sample& sample);
  const std::string& object_of(const Sample& sample);
  // `latency` is in the unit of `bounds_`.
  void add_latency(const Sample& sample, double latency, const SeriesKey& owner);
  void list_contended_lines(u64 time);

  const RunInfo& info_;
  Roster& roster_;
  CpuSpeeds& speeds_;
  Measure measure_;
  SeriesLimits limits_;
  LatencyScale scale_;
  std::vector<double> bounds_;  // in ns, or in cycles at the nominal speed
  bool host_has_v1_;
  SeriesTable<Histogram> latencies_{limits_};
  SeriesTable<Tally> objects_{limits_};
  SeriesTable<Tally> functions_{limits_};
  SeriesTable<Tally> members_{limits_};
  SeriesTable<Tally> kinds_{limits_};
  FunctionLabels function_labels_{roster_};
  MemberLabels member_labels_;
  std::optional<Contention> contention_;
  SeriesList<u64> contended_lines_;
  std::unordered_map<u32, Owner> owners_;
  // Labels by pid and unified cgroup, since one parent may have thousands of dead children.
  std::map<std::pair<u32, u32>, std::string> ancestors_cgroups_;
  std::unordered_map<u64, std::string> object_labels_;  // by the ids of object and mapping
  SeriesKey key_;                                       // keeps its memory between samples
  Cadence reviews_{std::min(limits_.ttl, 10 * ns_per_second)};
  Cadence verdicts_{2 * ns_per_second};
};

}  // namespace addrtop::agent
