#pragma once

#include "analysis/report.h"

namespace addrtop {

// Finds the least, the mean and the most of each of the caller's groups over the ranks of a job.
// It takes one rank after the other, so its memory follows the number of groups alone.
class RankSpreads {
 public:
  // Without `by_group`, only the ranks' totals are compared.
  RankSpreads(SortBy sort, bool by_group) : sort_(sort), by_group_(by_group) {}

  // Begins a file. The files of one rank must follow each other.
  void begin(u64 rank);
  // `groups` has the group of each sample.
  void add(SampleBatch samples, std::span<const u32> groups);

  // Nothing with fewer than two ranks.
  [[nodiscard]] std::optional<ComparedRanks> compared() const;
  [[nodiscard]] bool compares_groups() const { return by_group_ && ranks_.size() > 1; }
  [[nodiscard]] RankSpread of_group(u32 group) const { return spread_of(groups_.at(group)); }

 private:
  // One group's measures so far. A rank goes by its place in `ranks_`.
  struct Series {
    // Closes the ranks before `place`, of which all but the open one had nothing.
    void advance_to(std::size_t place);
    void close(double measure, std::size_t place);

    std::size_t open_place = 0;
    double open_measure = 0;
    double sum = 0;
    double least = 0;
    double most = 0;
    std::size_t place_of_least = 0;
    std::size_t place_of_most = 0;
  };

  [[nodiscard]] RankSpread spread_of(Series series) const;

  SortBy sort_;
  bool by_group_;
  std::vector<u64> ranks_;
  Series whole_;
  std::vector<Series> groups_;
};

}  // namespace addrtop
