#include "analysis/significance.h"

#include <random>

#include "support/catch.h"

namespace addrtop {
namespace {

using SideOfRuns = std::vector<SampledAmount>;

// How often `runs` on each side are called different, where each run has `samples` on average, the
// host scales it by a factor with the deviation `spread`, and the new side does `growth` times
// more.
double rate_of_alarms(std::size_t runs, double samples, double spread, double growth) {
  constexpr int trials = 2000;
  std::mt19937 random(1);
  const auto side = [&](double mean) {
    SideOfRuns amounts;
    for (std::size_t run = 0; run < runs; ++run) {
      const double factor = std::lognormal_distribution<>(0, spread)(random);
      amounts.push_back({static_cast<double>(std::poisson_distribution<>(mean * factor)(random))});
    }
    return amounts;
  };
  int alarms = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const SideOfRuns before = side(samples);
    alarms += p_value_of_change(before, side(samples * growth), 0.5) < significance_level ? 1 : 0;
  }
  return static_cast<double>(alarms) / trials;
}

TEST_CASE("two single runs without noise get the exact binomial test", "[diff]") {
  // Of 10 tosses of a coin, 9 or 10 fall one way in 11 of 1024 cases.
  CHECK(p_value_of_change(SideOfRuns{{1}}, SideOfRuns{{9}}, 0) * 1024 == Approx(22));
  CHECK(p_value_of_change(SideOfRuns{{900, 100}}, SideOfRuns{{100, 100}}, 0) * 1024 == Approx(22));
  CHECK(p_value_of_change(SideOfRuns{{0}}, SideOfRuns{{0}}, 0) == 1);
}

TEST_CASE("equal sides seldom differ, however their runs vary", "[diff]") {
  const std::size_t runs = GENERATE(2U, 3U, 10U);
  const double samples = GENERATE(3.0, 100.0, 1e6);
  const double spread = GENERATE(0.01, 0.1, 0.25);
  CAPTURE(runs, samples, spread);
  CHECK(rate_of_alarms(runs, samples, spread, 1) <= significance_level);
}

TEST_CASE("more runs show smaller changes", "[diff]") {
  CHECK(rate_of_alarms(1, 1e4, 0.03, 1.2) == 0);
  CHECK(rate_of_alarms(1, 1e4, 0.03, 2) > 0.99);
  CHECK(rate_of_alarms(5, 1e4, 0.03, 1.2) > 0.99);
  CHECK(rate_of_alarms(10, 1e4, 0.03, 1.08) > 0.95);
}

TEST_CASE("tests of equal size are adjusted as by Holm", "[diff]") {
  const std::vector<double> adjusted =
      adjusted_for_many(std::vector{0.04, 0.01, 0.03, 0.005}, std::vector{1.0, 1.0, 1.0, 1.0});
  const std::vector<double> by_hand{0.06, 0.03, 0.06, 0.02};
  CHECK_THAT(adjusted, Catch::Matchers::Approx(by_hand));
}

}  // namespace
}  // namespace addrtop
