#include "analysis/rank_spreads.h"

namespace addrtop {

void RankSpreads::Series::close(double measure, std::size_t place) {
  sum += measure;
  if (place == 0 || measure < least) {
    least = measure;
    place_of_least = place;
  }
  if (measure > most) {
    most = measure;
    place_of_most = place;
  }
}

void RankSpreads::Series::advance_to(std::size_t place) {
  if (place == open_place) return;
  close(std::exchange(open_measure, 0), open_place);
  // The first of the ranks that had nothing stands for them all.
  if (open_place + 1 < place) close(0, open_place + 1);
  open_place = place;
}

void RankSpreads::begin(u64 rank) {
  if (ranks_.empty() || ranks_.back() != rank) ranks_.push_back(rank);
}

void RankSpreads::add(SampleBatch samples, std::span<const u32> groups) {
  if (ranks_.empty()) return;
  const std::size_t place = ranks_.size() - 1;
  whole_.advance_to(place);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const double measure = Tally::of(*samples[i]).measure(sort_);
    whole_.open_measure += measure;
    if (!by_group_) continue;
    if (groups[i] >= groups_.size()) groups_.resize(groups[i] + std::size_t{1});
    Series& group = groups_[groups[i]];
    group.advance_to(place);
    group.open_measure += measure;
  }
}

std::optional<ComparedRanks> RankSpreads::compared() const {
  if (ranks_.size() < 2) return {};
  return ComparedRanks{ranks_.size(), spread_of(whole_)};
}

RankSpread RankSpreads::spread_of(Series series) const {
  series.advance_to(ranks_.size());
  return {series.least, series.sum / static_cast<double>(ranks_.size()), series.most,
          ranks_[series.place_of_least], ranks_[series.place_of_most]};
}

}  // namespace addrtop
