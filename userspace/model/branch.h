#pragma once

#include "model/sample.h"

namespace addrtop {

// One entry of a branch stack.
struct Branch {
  u64 from;
  u64 to;
  std::optional<bool> mispredicted{};
  std::optional<u64> cycles{};  // since the branch before it
  // A processor trace tells only one end of a branch that leaves the traced code, or enters it.
  bool is_traced = false;

  [[nodiscard]] std::optional<u64> known(u64 end) const {
    return is_traced && end == 0 ? std::nullopt : std::optional(end);
  }
};

constexpr std::size_t branch_words = 3;
// A bit of the flags that perf leaves unused.
constexpr u64 traced_branch_flag = u64{1} << 63;

// Visits the branches of a sample, the newest first.
template <typename Visit>
void for_each_branch(const Sample& sample, Visit visit) {
  for (auto words = extra_block(sample, AT_EXTRA_BRANCHES); words.size() >= branch_words;
       words = words.subspan(branch_words)) {
    Branch branch{.from = words[0], .to = words[1], .is_traced = words[2] == traced_branch_flag};
    // The flags are: mispredicted, predicted, two for transactions, then 16 bits of cycles.
    if ((words[2] & 3) != 0) branch.mispredicted = (words[2] & 1) != 0;
    if (const u64 cycles = words[2] >> 4 & 0xffff; cycles != 0) branch.cycles = cycles;
    visit(branch);
  }
}

// A sample that stands for one end of a branch of `sample`, to be named.
inline Sample end_of_branch(const Sample& sample, u64 address) {
  Sample end{};
  end.flags = static_cast<u16>((sample.flags & (AT_HAS_TIME | AT_HAS_PID | AT_HAS_TID)) |
                               AT_HAS_IP | (is_kernel_address(address) ? AT_IN_KERNEL : 0));
  end.pid = sample.pid;
  end.tid = sample.tid;
  end.time = sample.time;
  end.ip = address;
  return end;
}

}  // namespace addrtop
