#pragma once

#include <cmath>
#include <map>

#include "model/sample.h"

namespace addrtop {

// What makes up, in the samples' weights, for the time in which their events had no counter. It is
// never changed once it is made, so that the threads of shards can share it.
struct WeightFactors {
  using Place = std::pair<u16, int>;  // an event's index, and a CPU or `anywhere`
  static constexpr int anywhere = -1;

  std::map<Place, double> by_place;
  double overall = 1;  // for a row of counts, which does not tell its event

  [[nodiscard]] double factor_of(const Sample& sample) const {
    if (has(sample, AT_IS_ROW)) return overall;
    auto found = by_place.find({sample.event, sample.cpu});
    if (found == by_place.end()) found = by_place.find({sample.event, anywhere});
    return found == by_place.end() ? 1 : found->second;
  }

  // The result lives in `scaled`.
  SampleBatch scale(SampleBatch batch, SampleBuffer& scaled) const {
    scaled.clear();
    for (const Sample* sample : batch) {
      scaled.add(*sample, extra_words(*sample)).period =
          static_cast<u64>(std::llround(static_cast<double>(sample->period) * factor_of(*sample)));
    }
    return scaled.batch();
  }
};

}  // namespace addrtop
