#include "analysis/pages/sweep_detector.h"

#include <cmath>
#include <cstdint>

namespace addrtop {

bool SweepDetector::is_scattered(const Sample& sample) {
  const u64 clock = clocks_[sample.tid % clocks_.size()] += std::max<u64>(sample.period, 1);
  if (!has(sample, AT_HAS_ADDR)) return false;
  const u64 key = at_mix(at_mix(1, sample.tid), sample.ip);
  Instruction& known = instructions_[key % instructions_.size()];
  if (known.key != key) {
    known = {key, sample.addr, clock};
    return false;
  }
  const float pace = static_cast<float>(static_cast<std::int64_t>(sample.addr - known.address)) /
                     static_cast<float>(clock - known.clock);
  const bool is_steady = std::ranges::any_of(known.paces, [pace](float earlier) {
    return std::abs(pace - earlier) <= 0.2F * std::abs(pace);
  });
  known.address = sample.addr;
  known.clock = clock;
  known.paces = {pace, known.paces[0]};
  // Old steps fade, so that an instruction can change its ways.
  constexpr u16 most_steps = 256;
  if (++known.steps == most_steps) {
    known.steps /= 2;
    known.steady_steps /= 2;
  }
  if (is_steady) ++known.steady_steps;
  // Of random steps, about one in seven seems steady.
  constexpr u16 least_steps = 4;
  return known.steps >= least_steps && known.steady_steps * 3 < known.steps;
}

}  // namespace addrtop
