#include "analysis/latency_counts.h"

namespace addrtop {

void LatencyCounts::stretch_to(Row& row, u32 lowest, u32 highest) {
  const Row old = row;
  const bool was_counted = old.listed == Row::counted;
  const auto listed = std::span(old.buckets).first(was_counted ? 0 : old.listed);
  if (was_counted) {
    lowest = std::min<u32>(lowest, old.stretch.first);
    highest = std::max<u32>(highest, old.stretch.first + old.stretch.length - 1U);
  }
  for (const u32 sample : listed) {
    lowest = std::min(lowest, sample);
    highest = std::max(highest, sample);
  }
  const u32 first = lowest / step * step;
  const u32 length = highest / step * step + step - first;
  row.listed = Row::counted;
  row.stretch = {static_cast<u16>(first), static_cast<u16>(length),
                 static_cast<u32>(counters_.size() / step)};
  counters_.resize(counters_.size() + length);
  for (const u32 sample : listed) ++counters_[index_of(row, sample)];
  if (was_counted) {
    std::copy_n(&counters_[index_of(old, old.stretch.first)], old.stretch.length,
                &counters_[index_of(row, old.stretch.first)]);
  }
}

void LatencyCounts::add_row(Row& row, u32 id, const LatencyCounts& other, const Row& theirs,
                            u32 their_id) {
  if (theirs.listed != Row::counted) {
    for (const u32 bucket : std::span(theirs.buckets).first(theirs.listed)) add(row, id, bucket, 1);
    return;
  }
  const u32 first = theirs.stretch.first;
  const u32 last = first + theirs.stretch.length - 1;
  if (!has_counter(row, first) || !has_counter(row, last)) stretch_to(row, first, last);
  Counter* const sums = &counters_[index_of(row, first)];
  const std::span added(&other.counters_[index_of(theirs, first)], theirs.stretch.length);
  // Without a branch, the compiler adds many counters at once.
  Counter carries = 0;
  for (std::size_t i = 0; i < added.size(); ++i) {
    sums[i] = static_cast<Counter>(sums[i] + added[i]);
    carries |= static_cast<Counter>(sums[i] < added[i]);
  }
  for (u32 i = 0; carries != 0 && i < added.size(); ++i) {
    if (sums[i] < added[i]) overflows_[{id, first + i}] += counter_wrap;
  }
  for (auto overflow = other.overflows_.lower_bound({their_id, 0});
       overflow != other.overflows_.end() && overflow->first.first == their_id; ++overflow)
    overflows_[{id, overflow->first.second}] += overflow->second;
}

std::vector<BucketCount> LatencyCounts::buckets(const Row& row, u32 id) const {
  std::vector<BucketCount> used;
  if (row.listed != Row::counted) {
    auto sorted = row.buckets;
    const auto listed = std::span(sorted).first(std::min<std::size_t>(row.listed, sorted.size()));
    std::ranges::stable_sort(listed);
    for (const u32 bucket : listed) {
      if (used.empty() || used.back().bucket != bucket) used.push_back({bucket, 0});
      ++used.back().samples;
    }
    return used;
  }
  for (u32 bucket = row.stretch.first; bucket - row.stretch.first < row.stretch.length; ++bucket) {
    const auto overflow = overflows_.find({id, bucket});
    const u64 samples =
        counters_[index_of(row, bucket)] + (overflow == overflows_.end() ? 0 : overflow->second);
    if (samples != 0) used.push_back({bucket, samples});
  }
  return used;
}

}  // namespace addrtop
