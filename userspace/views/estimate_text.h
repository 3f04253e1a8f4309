#pragma once

#include <fmt/format.h>

#include <array>

#include "analysis/pages/footprint.h"

// Estimated sizes, as people read them.
namespace addrtop {

// With two digits, or three from 100, since more would be noise.
inline std::string rough_size(u64 bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1024;
  return value < 9.95 ? fmt::format("{:.2g} {}", value, units.at(unit))
                      : fmt::format("{:.0f} {}", value, units.at(unit));
}

// As in "64 MiB", or "~64 MiB" where the truth may be less than half or more than twice that.
inline std::string describe_estimate(const ByteEstimate& estimate) {
  const bool is_rough = estimate.low < estimate.bytes / 2 || estimate.high / 2 > estimate.bytes;
  return (is_rough ? "~" : "") + rough_size(estimate.bytes);
}

}  // namespace addrtop
