// Units that have one sample and units that have two tell how many have none (Chao's estimator).
// That holds where all are about equally hot and the samples are independent, so two things are
// added. Memory is first split into strata of like density. And each stratum is measured in ever
// smaller units, each result bounding the next, since a sweep has no repeats on a page.
#include "analysis/pages/footprint.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <span>

namespace addrtop {
namespace {

using Tier = AccessSpread::Tier;
using Counts = std::span<const AddressCount>;

constexpr u64 largest_unit = u64{1} << 33;
constexpr u64 stratum_region = u64{2} << 20;
constexpr u64 unit_ratio = 8;
constexpr double negligible_share = 0.01;
constexpr double page_bytes = page_key_size;

constexpr double least_samples = 20;
constexpr double least_repeats = 10;

double square(double value) { return value * value; }

// Calls `visit(entries, samples)` for each unit of the sorted `counts`.
template <typename Visit>
void for_each_unit(Counts counts, u64 unit, const Visit& visit) {
  for (std::size_t first = 0, end = 0; first < counts.size(); first = end) {
    const AddressCount& head = counts[first];
    u64 samples = 0;
    for (; end < counts.size() && (counts[end].address ^ head.address) < unit &&
           counts[end].space == head.space && counts[end].thinning == head.thinning;
         ++end)
      samples += counts[end].samples;
    visit(counts.subspan(first, end - first), std::max<u64>(samples, 1));
  }
}

// An estimate in bytes, of which `seen` have samples.
struct Extent {
  double seen = 0;
  double value = 0;
  double low = 0;
  double high = 0;
  double singles = 0;  // the units with one sample; as many samples would meet new units
  Tier warm{};         // the part of the unseen that is as hot as what has been seen

  void scale(double factor) {
    for (double* part : {&seen, &value, &low, &high, &singles, &warm.bytes, &warm.samples})
      *part *= factor;
  }

  Extent& operator+=(const Extent& more) {
    for (const auto part :
         {&Extent::seen, &Extent::value, &Extent::low, &Extent::high, &Extent::singles})
      this->*part += more.*part;
    return *this;
  }
};

// `with[n]` units have n samples. Where hot and cold units are mixed, there are more singles than
// the repeats explain. The excess is then a colder population, whose size the samples barely tell.
void add_cold_units(const std::array<double, 5>& with, Extent& unseen) {
  constexpr double enough_units = 5;
  constexpr double doubt = 6;
  if (std::min({with[2], with[3], with[4]}) < enough_units) return;
  const double explained = 2 * square(with[2]) / (3 * with[3]);
  const double noise = std::sqrt(with[1] + square(explained) * (4 / with[2] + 1 / with[3]));
  if (with[1] - explained < 3 * noise) return;
  const double warm_pairs = std::min(with[2], 3 * square(with[3]) / (4 * with[4]));
  const double warm_singles = 2 * square(warm_pairs) / (3 * with[3]);
  const double pair_noise = warm_pairs * std::sqrt(1 / with[2] + 4 / with[3] + 1 / with[4]);
  const double cold_pairs = std::max({with[2] - warm_pairs, pair_noise, 1.0});
  unseen.warm = {square(warm_singles) / (2 * warm_pairs), warm_singles};
  const double cold = square(with[1] - warm_singles) / (2 * cold_pairs);
  unseen.value = std::max(unseen.value, unseen.warm.bytes + cold);
  unseen.high = std::max(unseen.high, doubt * unseen.value);
}

Extent extent_in_units(const RepeatCounts::UnitCounts& counts, u64 unit, bool is_census) {
  std::array<double, 5> with{};
  std::ranges::copy(counts, with.begin());
  const double units = with[0];
  Extent extent{.seen = units, .singles = with[1]};
  if (with[1] != 0 && !is_census) {
    // The root of a Poisson count has a standard deviation of a half. No pairs at all would leave
    // the interval without an end.
    constexpr double fewest_pairs = 0.05;
    const double singles = std::sqrt(with[1]);
    const double pairs = std::sqrt(with[2]);
    extent.value = with[1] * (with[1] - 1) / (2 * (with[2] + 1));
    extent.low = square(square(singles - 1)) / (2 * square(std::sqrt(with[2] + 1) + 1));
    extent.high = square(square(singles + 1)) /
                  (2 * std::max(fewest_pairs, square(std::max(0.0, pairs - 1))));
    // The number of unseen units is such a count too.
    extent.low = square(std::max(0.0, std::sqrt(extent.low) - 1));
    extent.high = square(std::sqrt(extent.high) + 1);
    add_cold_units(with, extent);
  }
  const auto size = static_cast<double>(unit);
  for (double* part : {&extent.value, &extent.low, &extent.high}) *part = (*part + units) * size;
  extent.seen *= size;
  extent.warm.bytes *= size;
  return extent;
}

// Larger units have more repeats, so their result stands unless the smaller ones show gaps in them.
Extent bounded_by(const Extent& coarse, Extent fine) {
  constexpr double most_credit = 4;
  constexpr double ragged_edges = 0.8;
  if (coarse.value <= std::min(fine.high, most_credit * fine.value))
    fine.value = std::max(coarse.value, fine.seen);
  fine.high = std::max(fine.value, std::min(fine.high, coarse.high));
  if (fine.low > fine.value) fine.low = std::max(fine.seen, ragged_edges * fine.value);
  return fine;
}

struct StratumExtents {
  Extent pages;
  Extent lines;
};

// The sizes in which a stratum is measured, from the largest down to `smallest`.
std::vector<u64> unit_sizes(u32 thinning, u64 smallest) {
  std::vector<u64> sizes;
  const u64 smallest_large_unit = (unit_ratio * page_key_size) << thinning;
  for (u64 unit = largest_unit; unit >= smallest_large_unit; unit /= unit_ratio)
    sizes.push_back(unit);
  sizes.push_back(page_key_size);
  if (smallest < page_key_size / unit_ratio) sizes.push_back(page_key_size / unit_ratio);
  if (smallest < page_key_size) sizes.push_back(smallest);
  return sizes;
}

StratumExtents measure_stratum(const RepeatCounts::Stratum& stratum, u32 thinning,
                               CountedAs counted) {
  StratumExtents extents;
  std::optional<Extent> bound;
  auto counts = stratum.by_size.begin();
  for (const u64 unit : unit_sizes(thinning, counted.unit)) {
    Extent extent = extent_in_units(*counts++, unit, counted.is_census);
    // A large unit shows even if most of its pages were not counted.
    if (unit <= page_key_size) extent.scale(static_cast<double>(u64{1} << thinning));
    bound = bound ? bounded_by(*bound, extent) : extent;
    if (unit <= page_key_size) (unit == page_key_size ? extents.pages : extents.lines) = *bound;
  }
  return extents;
}

// The choice of pages by their hash has an error of its own.
void widen_for_thinning(StratumExtents& extents, double weight) {
  const double error = 2 * std::sqrt((weight - 1) * page_bytes / extents.pages.seen);
  for (Extent* extent : {&extents.pages, &extents.lines}) {
    extent->low /= 1 + error;
    extent->high *= 1 + error;
  }
}

auto split_by_density(std::vector<AddressCount> counts) {
  std::ranges::sort(counts, {}, [](const AddressCount& count) {
    return std::tie(count.thinning, count.space, count.address);
  });
  // Regions with fewer than 16 samples are one stratum, and each further one spans a factor of 4.
  std::map<std::pair<u32, u64>, std::vector<AddressCount>> by_density;
  for_each_unit(counts, stratum_region, [&](Counts entries, u64 samples) {
    const auto density = static_cast<u64>(std::bit_width(samples >> 3)) / 2;
    std::vector<AddressCount>& stratum = by_density[{entries[0].thinning, density}];
    stratum.insert(stratum.end(), entries.begin(), entries.end());
  });
  return by_density;
}

// A page's own count flatters it. In the long run, the pages with n samples or more take the share
// that those with n + 1 or more have now (Good and Turing).
std::vector<Tier> sampled_tiers(const RepeatCounts::Stratum& stratum, double weight) {
  constexpr u64 reliable_count = 200;
  const auto& pages_with = stratum.pages_with;
  std::vector<Tier> tiers;
  double handed_down = 0;
  for (const auto& [count, pages] : pages_with) {
    const double samples = weight * pages * static_cast<double>(count);
    const bool is_flattered =
        count == 1 || (count < reliable_count && pages_with.contains(count - 1));
    tiers.push_back({weight * pages * page_bytes, handed_down + (is_flattered ? 0 : samples)});
    handed_down = is_flattered ? samples : 0;
  }
  return tiers;
}

bool is_hotter(const Tier& left, const Tier& right) {
  return left.samples * right.bytes > right.samples * left.bytes;
}

// Appends a stratum's tiers, which cover `bytes` with the unseen. Where a tier seems hotter than
// the one before, that is noise, and the two are joined.
void append_tiers(std::vector<Tier> stratum, const Extent& pages, double bytes,
                  std::vector<Tier>& tiers) {
  const double unseen = std::max(0.0, bytes - pages.seen);
  const double warm = std::min(unseen, pages.warm.bytes);
  stratum.push_back({warm, pages.warm.samples});
  stratum.push_back({unseen - warm, pages.singles - pages.warm.samples});
  const std::size_t first = tiers.size();
  for (Tier tier : stratum) {
    for (; tiers.size() > first && !is_hotter(tiers.back(), tier); tiers.pop_back())
      tier = {tier.bytes + tiers.back().bytes, tier.samples + tiers.back().samples};
    tiers.push_back(tier);
  }
}

u64 in_whole_units(double bytes, u64 unit) {
  constexpr double rounding_error = 1e-6;
  const auto size = static_cast<double>(unit);
  return static_cast<u64>(std::ceil(std::min(bytes, 0x1p62) / size - rounding_error)) * unit;
}

// A few stray samples would otherwise stand for far more memory than all the others.
ByteEstimate without_negligible(const Extent& extent, double samples, u64 unit) {
  const double unseen_share = std::max(extent.singles / samples, negligible_share);
  const double kept = 1 - square(negligible_share / unseen_share);
  const double value = extent.seen + kept * (extent.value - extent.seen);
  const double low = std::min(extent.low, extent.seen + kept * (extent.low - extent.seen));
  const double high =
      kept > 0 ? extent.high : std::min(extent.high, extent.seen * (1 + 5 * negligible_share));
  return {in_whole_units(value, unit), in_whole_units(low, unit), in_whole_units(high, unit)};
}

double samples_in(std::span<const Tier> tiers) {
  double samples = 0;
  for (const Tier& tier : tiers) samples += tier.samples;
  return samples;
}

u64 bytes_for_share(std::span<const Tier> tiers, double share) {
  double wanted = share * samples_in(tiers);
  double bytes = 0;
  for (const Tier& tier : tiers) {
    if (wanted <= 0 || tier.samples <= 0) break;
    bytes += tier.bytes * std::min(1.0, wanted / tier.samples);
    wanted -= tier.samples;
  }
  return in_whole_units(bytes, page_key_size);
}

}  // namespace

RepeatCounts& RepeatCounts::add(std::vector<AddressCount> counts, u64 unit) {
  for (const auto& [key, entries] : split_by_density(std::move(counts))) {
    Stratum& stratum = strata_[key];
    const std::vector<u64> sizes = unit_sizes(key.first, unit);
    stratum.by_size.resize(sizes.size());
    for (std::size_t level = 0; level < sizes.size(); ++level) {
      UnitCounts& with = stratum.by_size[level];
      for_each_unit(entries, sizes[level], [&](Counts /*entries*/, u64 samples) {
        ++with[0];
        if (samples < with.size()) ++with[samples];
        if (sizes[level] == page_key_size) ++stratum.pages_with[samples];
      });
    }
  }
  return *this;
}

AccessSpread::AccessSpread(const RepeatCounts& repeats, CountedAs counted) {
  StratumExtents sum;
  for (const auto& [key, stratum] : repeats.strata()) {
    const auto weight = static_cast<double>(u64{1} << key.first);
    StratumExtents extents = measure_stratum(stratum, key.first, counted);
    widen_for_thinning(extents, weight);
    const Extent& pages = extents.pages;
    const std::vector<Tier> sampled = sampled_tiers(stratum, weight);
    append_tiers(sampled, pages, pages.value, tiers_);
    append_tiers(sampled, pages, pages.low, least_tiers_);
    append_tiers(sampled, pages, pages.high, most_tiers_);
    sum.pages += pages;
    sum.lines += extents.lines;
  }
  for (std::vector<Tier>* tiers : {&tiers_, &least_tiers_, &most_tiers_}) {
    std::ranges::stable_sort(*tiers, std::greater(),
                             [](const Tier& tier) { return tier.samples / tier.bytes; });
  }

  constexpr double widest_useful_interval = 16;
  const double samples = samples_in(tiers_);
  const bool is_vague = samples - sum.pages.seen / page_bytes < least_repeats &&
                        sum.pages.high > widest_useful_interval * sum.pages.low;
  if (samples == 0 || (!counted.is_census && (samples < least_samples || is_vague))) return;
  footprint_ = Footprint{without_negligible(sum.pages, samples, page_key_size), {}};
  if (counted.unit < page_key_size)
    footprint_->lines = without_negligible(sum.lines, samples, counted.unit);
}

ByteEstimate AccessSpread::memory_for(double share) const {
  const u64 bytes = bytes_for_share(tiers_, share);
  return {bytes, std::min(bytes, bytes_for_share(least_tiers_, share)),
          std::max(bytes, bytes_for_share(most_tiers_, share))};
}

double AccessSpread::share_within(u64 bytes) const {
  auto room = static_cast<double>(bytes);
  double samples = 0;
  for (const Tier& tier : tiers_) {
    samples += tier.samples * std::clamp(room / tier.bytes, 0.0, 1.0);
    room -= tier.bytes;
  }
  return samples / samples_in(tiers_);
}

std::string_view cache_that_fits(const Footprint& footprint, const HostFacts& host) {
  if (!footprint.lines || host.caches.empty()) return {};
  const auto home_of = [&host](u64 bytes) -> std::string_view {
    constexpr std::array names{"L1", "L2", "L3", "L4"};
    for (const CacheSize& cache : host.caches) {
      if (bytes <= cache.bytes && cache.level - 1 < names.size()) return names[cache.level - 1];
    }
    return "RAM";
  };
  // An end of the interval may lie in another cache, if it is not far off.
  constexpr u64 far = 2;
  const auto [bytes, low, high] = *footprint.lines;
  const std::string_view home = home_of(bytes);
  const bool is_clear = (home_of(low) == home || bytes / far <= low) &&
                        (home_of(high) == home || high / far <= bytes);
  return is_clear ? home : "";
}

}  // namespace addrtop
