#pragma once

#include <vector>

#include "decode/instruction.h"

namespace addrtop::decode {

// A load that overwrites its own base has often just computed it from registers that survive, as in
// `mov rcx, rsi; shl rcx, 6; mov rcx, [r11 + rcx]`. This follows the computation backward.
class BackwardSlice {
 public:
  explicit BackwardSlice(const Instruction& load);

  // For each instruction before, as long as nothing can jump in between; `offset` leads from the
  // load to it. Returns whether there is still hope.
  bool step_back(const Instruction& earlier, std::int64_t offset);
  // The load's access, once that is known in terms of the registers after it.
  [[nodiscard]] std::optional<at_way> way() const;

 private:
  void add(Term term);

  at_way way_;
  u64 overwritten_;            // between the present instruction and the sample
  std::vector<Term> pending_;  // in terms of the registers before the present instruction
  std::vector<Term> settled_;  // in terms of those of the sample
};

}  // namespace addrtop::decode
