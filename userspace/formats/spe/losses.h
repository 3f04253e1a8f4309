#pragma once

#include <string>
#include <vector>

#include "model/integers.h"

namespace addrtop::spe {

struct Damage {
  u64 packets = 0;
  u64 records = 0;  // spoiled or cut short; these are the `lost` of the totals
};

// Counts what the flags of PERF_RECORD_AUX say. They do not tell how many samples are missing.
struct Gaps {
  u64 truncated = 0;
  u64 partial = 0;
  u64 collisions = 0;

  void count(u64 flags);
};

// Warnings about the losses. Each goes after the name of the file or the source.
std::vector<std::string> describe_losses(const Damage& damage, const Gaps& gaps);

}  // namespace addrtop::spe
