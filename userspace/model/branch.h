#pragma once

#include "model/sample.h"

namespace addrtop {

// One entry of a branch stack.
struct Branch {
  u64 from;
  u64 to;
  std::optional<bool> mispredicted;
  std::optional<u64> cycles;  // since the branch before it
};

// Visits the branches of a sample, the newest first.
template <typename Visit>
void for_each_branch(const Sample& sample, Visit visit) {
  for (auto words = extra_block(sample, AT_EXTRA_BRANCHES); words.size() >= 3;
       words = words.subspan(3)) {
    Branch branch{words[0], words[1], {}, {}};
    // The flags are: mispredicted, predicted, two for transactions, then 16 bits of cycles.
    if ((words[2] & 3) != 0) branch.mispredicted = (words[2] & 1) != 0;
    if (const u64 cycles = words[2] >> 4 & 0xffff; cycles != 0) branch.cycles = cycles;
    visit(branch);
  }
}

}  // namespace addrtop
