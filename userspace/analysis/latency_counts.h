#pragma once

#include <limits>
#include <map>

#include "analysis/large_vector.h"
#include "analysis/tally.h"

namespace addrtop {

// Latency histograms for millions of rows. Most rows have a few samples, which lie in the row
// itself. The others get counters for just the stretch of buckets that they use.
class LatencyCounts {
  // Small, so that more rows fit in a cache. What overflows is kept apart.
  using Counter = u16;
  static constexpr u64 counter_wrap = u64{std::numeric_limits<Counter>::max()} + 1;

 public:
  // One row's share of the counts; only LatencyCounts reads it.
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

  // Makes room for so many rows with a usual spread of latencies.
  void reserve(std::size_t rows) { counters_.reserve(rows * 6 * step); }

  // `id` is the same for each call with this row.
  void add(Row& row, u32 id, u32 bucket, u64 samples) {
    if (has_counter(row, bucket)) {
      count(row, id, bucket, samples);
    } else if (row.listed < row.buckets.size() && samples == 1) {
      row.buckets[row.listed++] = static_cast<u16>(bucket);
    } else {
      stretch_to(row, bucket, bucket);
      count(row, id, bucket, samples);
    }
  }

  // Adds all of a row that `other` counts.
  void add_row(Row& row, u32 id, const LatencyCounts& other, const Row& theirs, u32 their_id);

  // Additions whose cache misses overlap. They take effect at finish(), and the rows must stay in
  // place until then.
  class Batch {
   public:
    static constexpr std::size_t capacity = 128;

    explicit Batch(LatencyCounts& counts) : counts_(counts), counters_(counts.counters_.data()) {}

    void add(Row& row, u32 id, u32 bucket, u64 samples) {
      if (samples == 1 && has_counter(row, bucket)) {
        Counter* counter = counters_ + index_of(row, bucket);
        __builtin_prefetch(counter);
        increments_[increment_count_++] = {counter, id, bucket};
      } else {
        others_[other_count_++] = {&row, id, bucket, samples};
      }
    }

    void finish() {
      for (const auto [counter, id, bucket] : std::span(increments_).first(increment_count_)) {
        if (++*counter == 0) counts_.overflows_[{id, bucket}] += counter_wrap;
      }
      // The other latencies go last, since they can move the counters.
      for (const auto [row, id, bucket, samples] : std::span(others_).first(other_count_))
        counts_.add(*row, id, bucket, samples);
    }

   private:
    struct Increment {
      Counter* counter;
      u32 id;
      u32 bucket;
    };
    struct Addition {
      Row* row;
      u32 id;
      u32 bucket;
      u64 samples;
    };

    LatencyCounts& counts_;
    Counter* counters_;
    std::size_t increment_count_ = 0;
    std::size_t other_count_ = 0;
    std::array<Increment, capacity> increments_;
    std::array<Addition, capacity> others_;
  };

  // The row's buckets in rising order, without the empty ones.
  [[nodiscard]] std::vector<BucketCount> buckets(const Row& row, u32 id) const;

 private:
  static constexpr u32 step = 16;

  static bool has_counter(const Row& row, u32 bucket) {
    return row.listed == Row::counted && bucket - row.stretch.first < row.stretch.length;
  }

  static std::size_t index_of(const Row& row, u32 bucket) {
    return std::size_t{row.stretch.place} * step + bucket - row.stretch.first;
  }

  void count(const Row& row, u32 id, u32 bucket, u64 samples) {
    Counter& counter = counters_[index_of(row, bucket)];
    const u64 sum = counter + samples;
    counter = static_cast<Counter>(sum);
    if (sum != counter) overflows_[{id, bucket}] += sum - counter;
  }

  void stretch_to(Row& row, u32 lowest, u32 highest);

  LargeVector<Counter> counters_;
  std::map<std::pair<u32, u32>, u64> overflows_;  // by row and bucket
};

}  // namespace addrtop
