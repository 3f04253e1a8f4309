#pragma once

#include <memory>

#include "analysis/latency_counts.h"
#include "analysis/pages/address_counter.h"
#include "analysis/rank_spreads.h"
#include "analysis/report.h"
#include "analysis/row_details.h"
#include "analysis/row_reach.h"
#include "model/sink.h"

namespace addrtop {

// Groups samples by their keys. Its memory follows the number of distinct keys, not of samples.
// It may receive several runs, one after the other.
class Ranking final : public Sink {
 public:
  // With named keys, `processes` must be kept at the time of each batch.
  Ranking(Grouping grouping, const ProcessTable& processes);

  // Makes the report compare the runs' ranks by this measure. Call it before the first run; the
  // runs must then come in the order of their ranks.
  void compare_ranks(SortBy sort);

  // Begins a run. `run` numbers the distinct files, whose processes are never taken for each
  // other's, and `input` names this one.
  void begin(const RunInfo& info, u32 run = 0, std::string_view input = {});
  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_end(const Outcome& outcome) override;

  // Whether the rows are only sums, which other threads can make in parts.
  [[nodiscard]] bool can_be_sharded() const {
    return !has_details_ && !has_footprints_ && !rank_spreads_;
  }
  // Those of SinkShards::unread_fields, if it can be sharded.
  [[nodiscard]] u32 unread_fields() const;
  // An empty ranking that has begun the same run.
  [[nodiscard]] std::unique_ptr<Ranking> make_shard() const;
  void add_shard(std::unique_ptr<Ranking> shard);
  [[nodiscard]] std::size_t row_count() const { return sums_.size(); }
  [[nodiscard]] u64 sample_count() const;

  // A `top` of 0 is all rows. The report's texts live as long as this object and the names do.
  [[nodiscard]] Report report(const RunInfo& info, SortBy sort, std::size_t top) const;

 private:
  struct ProcessName {
    u64 time = 0;
    std::string name;
    u32 parent = 0;
  };
  // A group's sums fill one cache line.
  struct alignas(64) Group {
    Tally tally;
    LatencyCounts::Row latencies;
  };
  class Builder;

  [[nodiscard]] AddressCounter make_line_counter() const;
  void sum_up_lines();
  void find_groups(SampleBatch block, std::span<u32> groups);
  void add_to_sums(SampleBatch block, std::span<const u32> groups);
  void take_pid_from_kernels_rows(SampleBatch block);

  Grouping grouping_;
  const ProcessTable& processes_;
  std::vector<NodeRange> nodes_;
  std::optional<u64> rank_;
  Fields columns_;  // the keys, after the pid and tid that they imply
  bool pid_is_implied_;
  bool by_data_address_;
  bool by_ip_;
  bool is_per_run_;
  bool has_details_;
  bool has_footprints_;
  bool tells_pages_ = true;
  bool tells_lines_ = true;
  u32 run_ = 0;
  std::vector<std::string_view> inputs_;
  KeyIndex groups_;  // each column's value, then the run and a mask of those that are absent
  InstructionRanking instructions_;
  AddressCounter lines_;
  std::vector<RowReach> earlier_reaches_;  // by group, of the ranks whose lines are forgotten
  LargeVector<Group> sums_;
  LatencyCounts latencies_;
  std::optional<RankSpreads> rank_spreads_;
  std::vector<u64> block_keys_;
  std::vector<Distribution> by_level_;
  std::vector<Distribution> by_fault_;
  std::unordered_map<u64, ProcessName> process_names_;  // by run and pid
  u64 first_time_ = end_of_time;
  u64 run_start_ = end_of_time;
  u64 run_end_ = 0;
  u64 span_ = 0;
  Outcome outcome_;
};

}  // namespace addrtop
