#pragma once

#include "analysis/key_index.h"
#include "analysis/report.h"
#include "model/sink.h"

namespace addrtop {

// Groups samples by their keys. Its memory follows the number of distinct keys, not of samples.
// It may receive several runs, one after the other.
class Ranking final : public Sink {
 public:
  // With named keys, `processes` must be kept at the time of each batch.
  Ranking(Grouping grouping, const ProcessTable& processes);

  // Before each run.
  void begin(const RunInfo& info) { nodes_ = info.host.nodes; }
  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_end(const Outcome& outcome) override { outcome_ += outcome; }

  // A `top` of 0 is all rows. The report's texts live as long as this object and the names do.
  [[nodiscard]] Report report(const RunInfo& info, SortBy sort, std::size_t top) const;

 private:
  struct ProcessName {
    u64 time = 0;
    std::string name;
    u32 parent = 0;
  };
  class Builder;

  [[nodiscard]] bool is_kernels_own(const Sample& sample) const;

  Grouping grouping_;
  const ProcessTable& processes_;
  std::vector<NodeRange> nodes_;
  Fields columns_;  // the keys, after the pid and tid that they imply
  bool pid_is_implied_;
  bool by_data_address_;
  bool by_ip_;
  KeyIndex groups_;  // each column's value, then a mask of those that are absent
  std::vector<Tally> tallies_;
  KeyIndex cells_{1};  // a group and one of its latency buckets
  std::vector<u64> cell_counts_;
  std::vector<Distribution> by_level_;
  std::vector<Distribution> by_fault_;
  std::unordered_map<u32, ProcessName> process_names_;
  u64 first_time_ = end_of_time;
  Outcome outcome_;
};

}  // namespace addrtop
