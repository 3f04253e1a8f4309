#pragma once

#include <optional>
#include <span>
#include <vector>

#include "model/sample.h"

namespace addrtop {

enum class SortBy { samples, latency };

inline double share_of(double part, double whole) { return whole > 0 ? part / whole : 0; }

// The sums over a set of samples.
struct Tally {
  u64 samples = 0;
  u64 weight = 0;  // the sum of their periods
  u64 timed = 0;   // how many have a latency
  u64 latency_sum = 0;
  u64 latency_max = 0;
  double weighted_latency = 0;

  static Tally of(const Sample& sample) {
    const u64 count = count_of(sample);
    if (!has(sample, AT_HAS_LATENCY)) return {count, sample.period};
    const u64 sum = latency_sum_of(sample);
    double weighted = static_cast<double>(sum) * static_cast<double>(sample.period);
    if (count != 1) weighted /= static_cast<double>(count);
    return {count, sample.period, count, sum, sample.latency, weighted};
  }

  void add(const Sample& sample) { *this += of(sample); }

  Tally& operator+=(const Tally& other) {
    samples += other.samples;
    weight += other.weight;
    timed += other.timed;
    latency_sum += other.latency_sum;
    if (other.latency_max > latency_max) latency_max = other.latency_max;
    weighted_latency += other.weighted_latency;
    return *this;
  }

  // What orders rows, and what their shares are of.
  [[nodiscard]] double measure(SortBy sort) const {
    return sort == SortBy::latency ? weighted_latency : static_cast<double>(weight);
  }
};

struct BucketCount {
  u32 bucket;
  u64 samples;
};

struct LatencySummary {
  u64 sum;
  u64 max;
  u64 p50;
  u64 p99;
};

// `buckets` are in rising order. Nothing if no sample has a latency.
std::optional<LatencySummary> summarize_latency(const Tally& tally,
                                                std::span<const BucketCount> buckets);

// A tally with all its buckets, for the few sets that can afford them.
class Distribution {
 public:
  void add(const Sample& sample) { add(Tally::of(sample), at_latency_bucket(sample.latency)); }
  // Adds `part`, all of whose latencies are in `bucket`.
  void add(const Tally& part, u32 bucket) {
    tally_ += part;
    counts_[bucket] += part.timed;
  }

  Distribution& operator+=(const Distribution& other);

  [[nodiscard]] const Tally& tally() const { return tally_; }
  // Without the empty ones.
  [[nodiscard]] std::vector<BucketCount> buckets() const;

 private:
  Tally tally_;
  std::array<u64, AT_LATENCY_BUCKETS> counts_{};
};

}  // namespace addrtop
