#pragma once

#include <span>
#include <vector>

// Whether an amount differs between two sets of runs by more than chance explains.
namespace addrtop {

// A change is significant if its adjusted p-value is below this.
constexpr double significance_level = 0.05;

// What one run has of a row.
struct SampledAmount {
  double value = 0;
  double grain = 1;  // what one sample adds to it, which decides how far chance moves it

  [[nodiscard]] double samples() const { return value / grain; }
};

// The p-value of the difference between two sides, neither of which is empty. `noise` is the
// fraction by which two single runs may differ although nothing has changed.
double p_value_of_change(std::span<const SampledAmount> before,
                         std::span<const SampledAmount> after, double noise);

// Holm's adjustment for many tests. Half of the chance of a false alarm is spread evenly, and half
// by `sizes`, so that a long tail of small rows does not hide a change of a large one.
std::vector<double> adjusted_for_many(std::span<const double> p_values,
                                      std::span<const double> sizes);

}  // namespace addrtop
