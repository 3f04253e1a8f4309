#include "analysis/tally.h"

namespace addrtop {
namespace {

// By nearest rank: the middle of that sample's bucket, or its exact value where that is known.
u64 percentile(const Tally& tally, std::span<const BucketCount> buckets, u64 percent) {
  const u64 rank = (tally.timed * percent + 99) / 100;
  if (rank == tally.timed) return tally.latency_max;
  u64 below = 0;
  for (const auto [bucket, samples] : buckets) {
    below += samples;
    if (below < rank) continue;
    const u64 floor = at_bucket_floor(bucket);
    const u64 width = u64{1} << at_bucket_shift(floor);
    return std::min(floor + width / 2, tally.latency_max);
  }
  return tally.latency_max;
}

}  // namespace

std::optional<LatencySummary> summarize_latency(const Tally& tally,
                                                std::span<const BucketCount> buckets) {
  if (tally.timed == 0) return {};
  return LatencySummary{tally.latency_sum, tally.latency_max, percentile(tally, buckets, 50),
                        percentile(tally, buckets, 99)};
}

Distribution& Distribution::operator+=(const Distribution& other) {
  tally_ += other.tally_;
  for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket)
    counts_[bucket] += other.counts_[bucket];
  return *this;
}

std::vector<BucketCount> Distribution::buckets() const {
  std::vector<BucketCount> used;
  for (u32 bucket = 0; bucket < counts_.size(); ++bucket) {
    if (counts_[bucket] != 0) used.push_back({bucket, counts_[bucket]});
  }
  return used;
}

}  // namespace addrtop
