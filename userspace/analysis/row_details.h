#pragma once

#include "analysis/key_index.h"
#include "analysis/report.h"

// What a row tells beside its sums: its hottest instructions and members.
namespace addrtop {

// `sample` has an ip. The texts live as long as the names do.
CodePlace place_of(const Sample& sample, const ProcessTable& processes);

// Tallies the instructions within each of the caller's groups. Each is named once, when first seen.
class InstructionRanking {
 public:
  // Without `processes` they get no names.
  explicit InstructionRanking(const ProcessTable* processes) : processes_(processes) {}

  // `run` tells apart the processes of different files.
  void add(u32 group, u32 run, const Sample& sample);

  struct Hottest {
    std::vector<InstructionRow> code;
    std::vector<MemberRow> members;
  };

  // The first `top` instructions and all members of each of `groups`, with shares of their group.
  // The same place in the same binary is one instruction, wherever each process loaded it.
  [[nodiscard]] std::vector<Hottest> hottest(std::span<const u32> groups, SortBy sort,
                                             std::size_t top) const;

 private:
  u32 row_for(u32 group, const Sample& sample, u64 role);

  const ProcessTable* processes_;
  u32 run_ = 0;
  // The instructions of this run: group; pid; ip; what keeps it from having a type.
  KeyIndex sampled_{4};
  std::vector<u32> row_of_sampled_;
  // A place in a binary has one row for all runs, so that a thousand ranks cost no more than one.
  KeyIndex places_{7};
  std::vector<InstructionRow> rows_;
};

}  // namespace addrtop
