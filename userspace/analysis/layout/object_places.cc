#include "analysis/layout/object_places.h"

#include <algorithm>
#include <set>

namespace addrtop {

void ObjectPlaces::add(u64 space, u64 address, const types::RecordPlace& place) {
  constexpr std::size_t most_places = 8192;
  if (seen_++ % stride_ != 0) return;
  places_.push_back(
      {space, place.offset && place.span == 0 ? address - *place.offset : 0, address});
  if (places_.size() < most_places) return;
  for (std::size_t kept = 0; kept < most_places / 2; ++kept) places_[kept] = places_[2 * kept];
  places_.resize(most_places / 2);
  stride_ *= 2;
}

bool ObjectPlaces::are_packed(u64 size) const {
  constexpr std::size_t fewest_objects = 20;
  constexpr double least_share = 0.8;
  std::set<std::pair<u64, u64>> objects;
  for (const Place& place : places_) {
    if (place.start != 0) objects.emplace(place.space, place.start);
  }
  if (size == 0 || objects.size() < fewest_objects) return false;
  double in_step = 0;
  for (auto next = std::next(objects.begin()); next != objects.end(); ++next)
    in_step += (next->second - std::prev(next)->second) % size == 0 ? 1 : 0;
  return in_step >= least_share * static_cast<double>(objects.size());
}

bool ObjectPlaces::outgrow_cache(const HostFacts& host) const {
  constexpr u64 usual_l2 = u64{2} << 20;
  constexpr std::size_t fewest_samples = 100;
  if (places_.size() < fewest_samples) return false;
  const auto l2 = std::ranges::find(host.caches, 2U, &CacheSize::level);
  const u64 cache = l2 != host.caches.end() ? l2->bytes : usual_l2;
  std::vector<AddressCount> counts;
  for (const Place& place : places_)
    counts.push_back({place.space, place.address & -page_key_size, 1});
  const AccessSpread spread(std::move(counts), {});
  // So many samples lack an estimate only if hardly any two share a page.
  return !spread.footprint() ||
         (spread.footprint()->pages.low > 2 * cache && spread.share_within(cache) < 0.5);
}

}  // namespace addrtop
