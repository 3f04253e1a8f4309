#pragma once

#include <array>
#include <string_view>

namespace addrtop {

// A PMU that writes every branch into a buffer, and takes no samples.
struct TracePmu {
  std::string_view name;
  std::string_view title;
  std::string_view use;
};

inline constexpr std::array trace_pmus{
    TracePmu{"intel_pt", "Intel PT", "gives --lead-up; perf's files of it can be read"},
    TracePmu{"intel_bts", "Intel BTS", "perf's files of it can be read"},
    TracePmu{"cs_etm", "Arm CoreSight (ETM and ETE)", "perf's files of it can be read"}};

}  // namespace addrtop
