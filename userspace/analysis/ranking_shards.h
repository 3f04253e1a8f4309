#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "analysis/ranking.h"

namespace addrtop {

// Lets several threads rank the samples of one run, each into a ranking of its own.
class RankingShards {
 public:
  // `whole` has begun the run, and its can_be_sharded() holds.
  explicit RankingShards(Ranking& whole) : whole_(whole) {}

  // Null once the shard has many rows, or few samples for each. Each row takes memory twice, and
  // time to merge.
  Sink* of_this_thread() {
    constexpr u64 few_rows = u64{1} << 13;
    constexpr u64 most_rows = u64{1} << 17;
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Ranking>& shard = shards_[std::this_thread::get_id()];
    if (!shard) shard = whole_.make_shard();
    return shard->row_count() < std::clamp(shard->sample_count() / 2, few_rows, most_rows)
               ? shard.get()
               : nullptr;
  }

  // Adds the shards to the whole. No thread may be using one.
  void merge() {
    for (auto& [thread, shard] : std::exchange(shards_, {})) whole_.add_shard(std::move(shard));
  }

 private:
  Ranking& whole_;
  std::mutex mutex_;
  std::map<std::thread::id, std::unique_ptr<Ranking>> shards_;
};

}  // namespace addrtop
