#pragma once

#include "agent/contention.h"
#include "agent/figures.h"
#include "agent/roster.h"

namespace addrtop::agent {

LatencyScale latency_scale_of(const RunInfo& info);

// Counts one source's samples by their labels. They come in time order, with the roster in step.
class Meter {
 public:
  Meter(const RunInfo& info, Roster& roster, SeriesLimits limits);

  void add(SampleBatch batch);
  // `time` is on the samples' clock.
  [[nodiscard]] SourceFigures figures(u64 time);
  // When the roster has been renewed.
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
  void add_latency(const Sample& sample, const SeriesKey& owner);
  void list_contended_lines(u64 time);

  const RunInfo& info_;
  Roster& roster_;
  SeriesLimits limits_;
  LatencyScale scale_;
  std::vector<u64> bounds_;  // in the source's unit
  bool host_has_v1_;
  SeriesTable<Histogram> latencies_{limits_};
  SeriesTable<Tally> objects_{limits_};
  std::optional<Contention> contention_;
  SeriesList<u64> contended_lines_;
  std::unordered_map<u32, Owner> owners_;
  std::unordered_map<u64, std::string> object_labels_;  // by the ids of object and mapping
  SeriesKey key_;                                       // keeps its memory between samples
  Cadence reviews_{std::min(limits_.ttl, 10 * ns_per_second)};
  Cadence verdicts_{2 * ns_per_second};
};

}  // namespace addrtop::agent
