#pragma once

#include <deque>

#include "analysis/branch_ranking.h"
#include "analysis/call_tree.h"
#include "analysis/heat_map.h"
#include "analysis/program_ranking.h"
#include "analysis/ranking_shards.h"
#include "analysis/study.h"
#include "analysis/time_split.h"

namespace addrtop {

// Runs the analyses that one report needs, and no others, over one or more files.
class ReportMaker final : public Sink {
 public:
  // `info` describes all the files together.
  ReportMaker(ReportRequest request, RunInfo info, const ProcessTable& processes);
  ReportMaker(const ReportMaker&) = delete;
  ReportMaker& operator=(const ReportMaker&) = delete;

  // Whether `processes` must be kept at the time of each batch.
  [[nodiscard]] bool needs_order() const;

  // Begins a file. One that is given twice keeps its processes; no two others share any.
  void begin(const RunInfo& info, const std::string& input);
  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_end(const Outcome& outcome) override;
  // What may take the file's samples in the place of on_samples(), until on_end(). Empty if the
  // report needs to see all of them together.
  [[nodiscard]] SinkShards shards();

  // The report's texts live as long as this object and the names do. Throws a usage error if the
  // samples cannot tell of its subject.
  [[nodiscard]] Report report() const;

  // The pictures are null unless they were asked for and the samples allow them.
  [[nodiscard]] const HeatMap* heat_map() const { return heat_map_ ? &*heat_map_ : nullptr; }
  [[nodiscard]] const CallTree* call_tree() const { return call_tree_ ? &*call_tree_ : nullptr; }

 private:
  ReportRequest request_;
  RunInfo info_;
  std::deque<std::string> inputs_;
  Ranking ranking_;
  RankingShards shards_{ranking_};
  std::optional<BranchRanking> branches_;
  std::optional<TimeSplit> time_split_;
  std::vector<std::unique_ptr<Study>> studies_;
  std::optional<HeatMap> heat_map_;
  std::optional<CallTree> call_tree_;
  std::optional<ProgramRanking> programs_;
};

}  // namespace addrtop
