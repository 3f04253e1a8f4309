#pragma once

#include <addrtop/result.h>

#include <map>

#include "analysis/ranking.h"
#include "library/sampler_request.h"

namespace addrtop::library {

// All that a result tells. It points to nothing of the sampler's.
struct Findings {
  struct Key {
    Cell::Kind kind;
    u64 number;
    std::string text;
  };

  Totals totals;
  std::vector<addrtop_accesses> accesses;
  Fields columns;
  std::vector<addrtop_row> rows;
  std::vector<Key> keys;               // of the first row, then of the second, and so on
  std::vector<std::vector<u64>> bins;  // by event
  std::string text;
};

addrtop_totals portable_totals(const Totals& totals);

// Counts samples, or rows that stand for them, into all that a result tells.
class Tallies final : public Sink {
 public:
  // With more than one of `events`, samples are counted apart by theirs.
  Tallies(const SamplerRequest& request, const RunInfo& info, std::size_t events,
          const ProcessTable& processes);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;

  [[nodiscard]] Findings findings(const Outcome& outcome) const;

 private:
  void add_rows(Report report, Findings& findings) const;

  const RunInfo& info_;
  bool finds_nodes_;
  std::optional<BinRange> bin_range_;
  std::vector<std::vector<u64>> bins_;
  std::optional<Ranking> ranking_;
  std::map<std::pair<u32, u32>, addrtop_accesses> accesses_;  // by level and node, the unknown last
};

}  // namespace addrtop::library
