#pragma once

#include <algorithm>
#include <map>

#include "model/process_table.h"
#include "model/sink.h"

namespace addrtop {

// Finds which programs a run is about, since its target may be only a pid, a script or a host.
class ProgramRanking final : public Sink {
 public:
  // `processes` must be kept at the time of each batch.
  explicit ProgramRanking(const ProcessTable& processes) : processes_(processes) {}

  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) {
      whole_ += sample->period;
      if (const auto name = processes_.process_name(*sample)) weights_[*name] += sample->period;
    }
  }

  // The names of the processes, the heaviest first. Those below 1%, such as a wrapper, are left
  // out.
  [[nodiscard]] std::vector<std::string_view> names() const {
    std::vector<std::pair<u32, u64>> ranked(weights_.begin(), weights_.end());
    std::ranges::stable_sort(ranked, std::greater(), &std::pair<u32, u64>::second);
    std::vector<std::string_view> names;
    for (const auto& [name, weight] : ranked) {
      if (weight >= whole_ / 100) names.push_back(processes_.names().text(name));
    }
    return names;
  }

 private:
  const ProcessTable& processes_;
  std::map<u32, u64> weights_;  // by name
  u64 whole_ = 0;
};

}  // namespace addrtop
