#pragma once

#include <map>

#include "analysis/tally.h"

namespace addrtop {

// Latency histograms for millions of rows. Most rows have a few samples, which lie in the row
// itself. The others get counters for just the stretch of buckets that they use.
class LatencyCounts {
 public:
  // One row's part; only LatencyCounts reads it.
  struct Row {
    static constexpr u16 counted = 0xffff;

    u16 listed = 0;  // how many of `buckets` are samples, or `counted`
    union {
      std::array<u16, 6> buckets{};
      struct {
        u16 first;
        u16 length;
        u32 place;  // in steps
      } stretch;
    };
  };

  // `id` is the same for each call with this row.
  void add(Row& row, u32 id, u32 bucket, u64 samples) {
    if (row.listed == Row::counted && bucket - row.stretch.first < row.stretch.length) {
      count(row, id, bucket, samples);
    } else if (row.listed < row.buckets.size() && samples == 1) {
      row.buckets[row.listed++] = static_cast<u16>(bucket);
    } else {
      stretch_to(row, bucket);
      count(row, id, bucket, samples);
    }
  }

  void prefetch(const Row& row, u32 bucket) const {
    if (row.listed == Row::counted && bucket - row.stretch.first < row.stretch.length)
      __builtin_prefetch(&counters_[index_of(row, bucket)]);
  }

  // In rising order, without the empty ones.
  [[nodiscard]] std::vector<BucketCount> buckets(const Row& row, u32 id) const;

 private:
  static constexpr u32 step = 16;

  static std::size_t index_of(const Row& row, u32 bucket) {
    return std::size_t{row.stretch.place} * step + bucket - row.stretch.first;
  }

  void count(const Row& row, u32 id, u32 bucket, u64 samples) {
    u32& counter = counters_[index_of(row, bucket)];
    const u64 sum = counter + samples;
    counter = static_cast<u32>(sum);
    if (sum != counter) overflows_[{id, bucket}] += sum - counter;
  }

  void stretch_to(Row& row, u32 bucket);

  std::vector<u32> counters_;
  std::map<std::pair<u32, u32>, u64> overflows_;  // by row and bucket
};

}  // namespace addrtop
