#pragma once

#include "analysis/key_index.h"
#include "analysis/report.h"
#include "model/process_table.h"
#include "model/sink.h"

namespace addrtop {

// Counts the entries of branch stacks by process, origin and target.
class BranchRanking final : public Stage {
 public:
  // `processes` must be kept at the time of each batch.
  BranchRanking(const ProcessTable& processes, Sink& next) : Stage(next), processes_(processes) {}

  void on_samples(SampleBatch batch) override;

  [[nodiscard]] std::size_t size() const { return rows_.size(); }
  // Ranks the branches by weight, or by cycles for SortBy::latency. A `top` of 0 is all rows.
  [[nodiscard]] std::vector<BranchRow> rows(SortBy sort, std::size_t top) const;

 private:
  const ProcessTable& processes_;
  KeyIndex index_{4};
  std::vector<BranchRow> rows_;
};

}  // namespace addrtop
