#pragma once

#include "top/canvas.h"
#include "top/standings.h"

// The parts of the screen. A scene that is passed here has at least one moment.
namespace addrtop::top {

// A heading, then a line for each of `rows`.
Lines ranking_lines(const Scene& scene, const Standings& standings, std::span<const Row> rows,
                    std::size_t cursor, std::size_t width);
// The page about one row. It aims at `size`, and may be longer.
Lines detail_lines(const Scene& scene, const Standings& standings, const Row& row, Size size);
Lines heat_lines(const Scene& scene, Size size);

// "997", "12.3k"
std::string brief_count(double count);
// "4.5us", or cycles.
std::string brief_latency(u64 latency, LatencyUnit unit);
// "70/30"
std::string read_write_mix(const Row& row);
// The commonest first, as many as fit: "RAM 62% L3 30%".
std::string level_mix(const RowDetails& details, std::size_t width);

inline double per_second(u64 count, const Interval& interval) {
  return static_cast<double>(count) * 1e9 / static_cast<double>(interval.length);
}

}  // namespace addrtop::top
