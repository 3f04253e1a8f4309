#pragma once

#include <algorithm>
#include <unordered_map>

#include "agent/settings.h"

namespace addrtop::agent {

// Label values, each ended by a zero byte.
using SeriesKey = std::string;

// The empty key is the remainder's.
template <typename Value>
using SeriesList = std::vector<std::pair<SeriesKey, Value>>;

// Counters for the hottest keys, and one for all the rest. No count ever moves from one to another,
// so none goes backward.
template <typename Value>
class SeriesTable {
 public:
  explicit SeriesTable(SeriesLimits limits) : limits_(limits) {}

  // Where a sample of process `pid` counts.
  Value& at(const SeriesKey& key, double heat, u32 pid, u64 time) {
    auto found = series_.find(key);
    if (found == series_.end()) {
      if (series_.size() >= limits_.most * watched_for_each_shown) return other_;
      found = series_.try_emplace(key).first;
    }
    Series& series = found->second;
    series.heat += heat;
    series.pid = pid;
    series.last_time = time;
    if (!series.is_shown && shown_ < limits_.most) {
      series.is_shown = true;
      ++shown_;
    }
    return series.is_shown ? series.value : other_;
  }

  // Drops the idle series whose last process is gone, and lets far hotter keys replace cold ones.
  void review(u64 time, const std::function<bool(u32)>& is_alive) {
    std::erase_if(series_, [&](const auto& entry) {
      const Series& series = entry.second;
      return series.last_time + limits_.ttl < time && !(series.is_shown && is_alive(series.pid));
    });
    std::vector<Series*> ranked;
    for (auto& entry : series_) ranked.push_back(&entry.second);
    std::ranges::sort(ranked, std::greater{}, [](const Series* series) {
      return std::pair(series->heat * (series->is_shown ? 2 : 1), series->is_shown);
    });
    shown_ = std::min(ranked.size(), limits_.most);
    for (std::size_t rank = 0; rank < ranked.size(); ++rank) {
      Series& series = *ranked[rank];
      // One that has lost its place keeps its counts for a while, in case it comes back.
      series.is_kept = rank < 2 * limits_.most && (series.is_kept || series.is_shown);
      series.is_shown = rank < shown_;
      series.heat /= 2;
    }
    std::erase_if(
        series_, [](const auto& entry) { return !entry.second.is_shown && !entry.second.is_kept; });
  }

  [[nodiscard]] SeriesList<Value> list() const {
    SeriesList<Value> all{{"", other_}};
    for (const auto& [key, series] : series_) {
      if (series.is_shown) all.emplace_back(key, series.value);
    }
    return all;
  }

 private:
  static constexpr std::size_t watched_for_each_shown = 8;

  struct Series {
    Value value{};
    double heat = 0;
    u64 last_time = 0;
    u32 pid = 0;
    bool is_shown = false;
    bool is_kept = false;
  };

  SeriesLimits limits_;
  std::unordered_map<SeriesKey, Series> series_;
  std::size_t shown_ = 0;
  Value other_{};
};

}  // namespace addrtop::agent
