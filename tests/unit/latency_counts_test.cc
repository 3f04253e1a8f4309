#include "analysis/latency_counts.h"

#include <random>

#include "support/catch.h"

TEST_CASE("rows' latency counts equal a plain map's, whatever their number and spread") {
  using namespace addrtop;
  constexpr u32 row_count = 300;
  std::mt19937 random(1);
  LatencyCounts counts;
  std::vector<LatencyCounts::Row> rows(row_count);
  std::vector<std::map<u32, u64>> expected(row_count);
  for (int i = 0; i < 5000; ++i) {
    // The first rows get thousands of samples and the last ones a few.
    const auto row = static_cast<u32>(random() % (1 + random() % (1 + random() % row_count)));
    const auto bucket = static_cast<u32>(random() % (row % 2 == 0 ? 20U : u32{AT_LATENCY_BUCKETS}));
    const u64 samples = random() % 50 == 0 ? u64{3} << 30 : 1;
    counts.add(rows[row], row, bucket, samples);
    expected[row][bucket] += samples;
  }
  for (u32 row = 0; row < row_count; ++row) {
    std::vector<std::pair<u32, u64>> found;
    for (const auto [bucket, samples] : counts.buckets(rows[row], row))
      found.emplace_back(bucket, samples);
    CHECK(found == std::vector<std::pair<u32, u64>>(expected[row].begin(), expected[row].end()));
  }
}

TEST_CASE("latency counts that are added in batches survive moving and overflowing") {
  using namespace addrtop;
  LatencyCounts counts;
  LatencyCounts::Row row;
  std::map<u32, u64> expected;
  for (u32 round = 0; round < 1200; ++round) {
    LatencyCounts::Batch batch(counts);
    for (u32 i = 0; i < LatencyCounts::Batch::capacity; ++i) {
      // One bucket gets nearly all, while another keeps widening the row.
      const u32 bucket = i == 64 ? round / 3 : 20;
      batch.add(row, 0, bucket, 1);
      ++expected[bucket];
    }
    batch.finish();
  }
  std::map<u32, u64> found;
  for (const auto [bucket, samples] : counts.buckets(row, 0)) found[bucket] = samples;
  CHECK(found == expected);
}

TEST_CASE("two rows of latency counts add up, though a counter overflows only in their sum") {
  using namespace addrtop;
  LatencyCounts ours;
  LatencyCounts theirs;
  LatencyCounts::Row our_row;
  LatencyCounts::Row their_row;
  ours.add(our_row, 3, 40, 60'000);
  ours.add(our_row, 3, 41, 2);
  theirs.add(their_row, 9, 5, 70'000);
  theirs.add(their_row, 9, 40, 50'000);
  theirs.add(their_row, 9, 90, 7);
  ours.add_row(our_row, 3, theirs, their_row, 9);
  std::map<u32, u64> found;
  for (const auto [bucket, samples] : ours.buckets(our_row, 3)) found[bucket] = samples;
  CHECK(found == std::map<u32, u64>{{5, 70'000}, {40, 110'000}, {41, 2}, {90, 7}});
}
