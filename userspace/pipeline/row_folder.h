#pragma once

#include "model/clock.h"
#include "model/process_table.h"
#include "model/sink.h"

namespace addrtop {

// The kernel's table, run natively: it turns the plain samples of an aggregating run into rows.
// Rows that arrive as such pass through.
class RowFolder final : public Stage {
 public:
  // With named keys, `processes` must be kept at the time of each batch.
  RowFolder(const Grouping& grouping, const ProcessTable& processes, Sink& next);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  static constexpr u32 slots = 32768;
  static constexpr u64 emptying_period = 250'000'000;

  [[nodiscard]] u64 identity_of(const Sample& sample) const;
  [[nodiscard]] u64 identity_of_mapping(u32 pid, u64 address) const;
  void fold(const Sample& whole);
  void add_row(const at_slot& slot);
  void add_row(const Sample& sample, u64 count, u64 latency_sum, std::optional<u64> node);
  void empty_table();
  void pass_on_rows();

  at_grouping settings_;
  bool by_node_;
  bool names_data_;
  bool names_code_;
  const ProcessTable& processes_;
  // For each hash of a pid, how often names have changed in a way that mappings do not show.
  std::array<u32, 1024> changes_{};
  std::vector<at_set> sets_;  // empty until the first plain sample
  bool holds_rows_ = false;
  SampleBuffer rows_;
  Cadence emptyings_{emptying_period};
  u64 settled_time_ = 0;
};

}  // namespace addrtop
