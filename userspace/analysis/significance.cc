#include "analysis/significance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace addrtop {
namespace {

using SampledAmounts = std::span<const SampledAmount>;

double log_gamma(double value) {
  int sign = 0;
  return ::lgamma_r(value, &sign);
}

// The regularised incomplete beta function, which gives the tails of both the binomial and
// Student's distribution. Its continued fraction is evaluated by Lentz's method.
double incomplete_beta(double a, double b, double x) {
  if (!(x > 0)) return 0;
  if (x >= 1) return 1;
  const bool is_mirrored = x > (a + 1) / (a + b + 2);
  if (is_mirrored) {
    std::swap(a, b);
    x = 1 - x;
  }
  constexpr int most_terms = 20'000;
  const auto nonzero = [](double value) { return std::abs(value) < 1e-300 ? 1e-300 : value; };
  double fraction = 1;
  double upper = 1;
  double lower = 0;
  for (int index = 1; index < most_terms; ++index) {
    const double m = std::floor(index / 2.0);
    const double term = index % 2 == 0
                            ? m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
                            : -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));
    lower = 1 / nonzero(1 + term * lower);
    upper = nonzero(1 + term / upper);
    fraction *= upper * lower;
    if (std::abs(upper * lower - 1) < 1e-12) break;
  }
  const double log_front =
      log_gamma(a + b) - log_gamma(a) - log_gamma(b) + a * std::log(x) + b * std::log1p(-x);
  const double part = std::exp(log_front) / (a * fraction);
  return is_mirrored ? 1 - part : part;
}

// The chance that Student's t is above `t`.
double student_tail(double t, double degrees) {
  const double tail = incomplete_beta(degrees / 2, 0.5, degrees / (degrees + t * t)) / 2;
  return t >= 0 ? tail : 1 - tail;
}

// The chance that `high` gets so many of the two runs' samples, if it is `factor` times `low`.
double binomial_tail(const SampledAmount& low, const SampledAmount& high, double factor) {
  if (high.value <= 0) return 1;
  return incomplete_beta(high.samples(), low.samples() + 1,
                         factor * low.grain / (factor * low.grain + high.grain));
}

// Tests the two runs that are closest to each other, against the noise of sampling and `noise`.
double p_value_of_closest_runs(SampledAmounts low, SampledAmounts high, double noise) {
  const SampledAmount& from = *std::ranges::max_element(low, {}, &SampledAmount::value);
  const SampledAmount& to = *std::ranges::min_element(high, {}, &SampledAmount::value);
  return binomial_tail(from, to, 1 + noise) + binomial_tail(from, to, 1 / (1 + noise));
}

// One side on a logarithmic scale, since a host's noise is a factor.
struct LogSpread {
  explicit LogSpread(SampledAmounts side) : runs(static_cast<double>(side.size())) {
    // Half a sample keeps a run without any on the scale.
    const auto log_of = [](const SampledAmount& run) {
      return std::log(run.value + run.grain / 2);
    };
    for (const SampledAmount& run : side) {
      mean += log_of(run) / runs;
      sampling_variance += 1 / (run.samples() + 0.5) / runs;
    }
    for (const SampledAmount& run : side) squares += std::pow(log_of(run) - mean, 2);
  }

  double runs;
  double mean = 0;
  double squares = 0;
  double sampling_variance = 0;
};

// Student's test. A few runs can agree by luck, so their variance counts as at least that of
// sampling. They also miss a slow drift of the host, for which a part of `noise` remains.
double p_value_of_means(SampledAmounts low, SampledAmounts high, double noise) {
  const LogSpread from(low);
  const LogSpread to(high);
  const double degrees = from.runs + to.runs - 2;
  const double pooled = (from.squares + to.squares) / degrees;
  const double error = std::sqrt(std::max(pooled, from.sampling_variance) / from.runs +
                                 std::max(pooled, to.sampling_variance) / to.runs);
  const double drift = std::log1p(noise / (from.runs * to.runs));
  const double rise = to.mean - from.mean;
  return student_tail((rise - drift) / error, degrees) +
         student_tail((rise + drift) / error, degrees);
}

double mean_value_of(SampledAmounts side) {
  double sum = 0;
  for (const SampledAmount& run : side) sum += run.value;
  return sum / static_cast<double>(side.size());
}

// A damaged file's numbers can lead anywhere.
double as_probability(double value) { return value < 1 ? std::max(value, 0.0) : 1; }

}  // namespace

double p_value_of_change(SampledAmounts before, SampledAmounts after, double noise) {
  const bool rose = mean_value_of(after) > mean_value_of(before);
  const SampledAmounts low = rose ? before : after;
  const SampledAmounts high = rose ? after : before;
  const double of_closest = as_probability(p_value_of_closest_runs(low, high, noise));
  if (low.size() + high.size() == 2) return of_closest;
  // The two tests share the chance of a false alarm. The first seldom uses its part.
  constexpr double part_for_means = 0.2;
  return as_probability(
      std::min(of_closest / (1 - part_for_means),
               as_probability(p_value_of_means(low, high, noise)) / part_for_means));
}

std::vector<double> adjusted_for_many(std::span<const double> p_values,
                                      std::span<const double> sizes) {
  const double all_sizes = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  const auto weight_of = [&](std::size_t test) {
    return 0.5 / static_cast<double>(sizes.size()) +
           (all_sizes > 0 ? 0.5 * sizes[test] / all_sizes : 0);
  };
  std::vector<std::size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t test) { return p_values[test] / weight_of(test); });

  std::vector<double> adjusted(p_values.size());
  double weight_left = 1;
  double highest = 0;
  for (const std::size_t test : order) {
    highest = std::max(highest, p_values[test] * std::max(1.0, weight_left / weight_of(test)));
    adjusted[test] = as_probability(highest);
    weight_left -= weight_of(test);
  }
  return adjusted;
}

}  // namespace addrtop
