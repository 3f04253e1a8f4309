#pragma once

#include "analysis/key_index.h"
#include "analysis/report.h"

namespace addrtop {

// Counts the samples on each cache line within each of the caller's groups.
class LineCounter {
 public:
  explicit LineCounter(u64 line_size) : line_size_(line_size) {}

  // `run` tells apart the processes of different files.
  void add(u32 group, u32 run, const Sample& sample);

  // Nothing for a group without addresses.
  [[nodiscard]] std::vector<std::optional<LineSpread>> spreads(std::span<const u32> groups) const;

 private:
  u64 line_size_;
  KeyIndex index_{3};  // group; run and pid; line
  std::vector<u64> counts_;
};

}  // namespace addrtop
