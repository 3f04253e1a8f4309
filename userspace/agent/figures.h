#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

#include "agent/series_table.h"
#include "analysis/tally.h"
#include "model/clock.h"

// What the sampling threads leave for the one that serves it.
namespace addrtop::agent {

constexpr std::size_t most_buckets = 22;

// How a source's latencies are shown.
struct LatencyScale {
  bool is_in_seconds = true;   // else in cycles
  double units_per_shown = 1;  // what a latency is divided by
  std::vector<double> bounds;  // as shown; none for a source without latencies
};

// Each sample counts as often as its period says.
struct Histogram {
  std::array<u64, most_buckets> counts{};  // not cumulative; the one after the bounds has none
  double sum = 0;
};

struct SourceFigures {
  u64 time = now();
  std::string source{};
  std::string path{};
  Measure measure = Measure::events;
  LatencyScale scale{};
  Totals totals{};
  SeriesList<Histogram> latencies{};  // by cgroup, process, op and level
  SeriesList<Tally> objects{};        // by cgroup, process and object
  SeriesList<Tally> functions{};      // by cgroup, process and function
  SeriesList<Tally> members{};        // by cgroup, process and member; only samples with a type
  SeriesList<Tally> kinds{};          // by cgroup, process, and the kind of fault or of CPU time
  SeriesList<u64> contended_lines{};  // by cgroup, process, object and verdict
};

struct SpoolFigures {
  std::atomic<u64> bytes = 0;
  std::atomic<u64> files = 0;
  std::atomic<u64> binary_bytes = 0;
  std::atomic<u64> unkept_binaries = 0;
  std::atomic<u64> errors = 0;
  std::atomic<u64> skipped_samples = 0;
  std::atomic<bool> is_writable = true;
  std::atomic<u64> signal_dumps = 0;
  std::atomic<u64> trigger_dumps = 0;
  std::atomic<u64> suppressed_triggers = 0;
};

class Board {
 public:
  using Sources = std::vector<std::shared_ptr<const SourceFigures>>;

  // Replaces the earlier figures of the same source.
  void post(SourceFigures figures) {
    auto posted = std::make_shared<const SourceFigures>(std::move(figures));
    const std::lock_guard lock(mutex_);
    for (auto& known : sources_) {
      if (known->source == posted->source) return known.swap(posted);
    }
    sources_.push_back(std::move(posted));
  }

  [[nodiscard]] Sources sources() const {
    const std::lock_guard lock(mutex_);
    return sources_;
  }

  // The three members below are set before any thread starts.
  u64 start_wall_time = now(CLOCK_REALTIME);
  double budget = 0;
  bool has_spool = false;

  std::atomic<u64> interrupt_ns = 0;
  std::atomic<u64> target_ns = 0;
  SpoolFigures spool;

 private:
  mutable std::mutex mutex_;
  Sources sources_;
};

}  // namespace addrtop::agent
