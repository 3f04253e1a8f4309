#pragma once

#include <vector>

#include "decode/instruction.h"

namespace addrtop::decode {

// A load that overwrites its own base has often just computed it from registers that survive, as in
// `mov rcx, rsi; shl rcx, 6; mov rcx, [r11 + rcx]`. This follows the computation backward.
class AddressTrace {
 public:
  explicit AddressTrace(const Instruction& load);

  // Takes in the next instruction backward, as long as nothing can jump in between; `offset` leads
  // from the load to it. Returns whether the address may still be found.
  bool step_back(const Instruction& earlier, std::int64_t offset);
  // The load's address as a base and a shifted index, once it is known in terms of the registers
  // after the load.
  [[nodiscard]] std::optional<Sum> address() const;

 private:
  void add(Term term);

  u64 constant_;
  RegisterSet overwritten_;    // between the present instruction and the end of the load
  std::vector<Term> pending_;  // in terms of the registers before the present instruction
  std::vector<Term> settled_;  // in terms of the registers after the load
};

}  // namespace addrtop::decode
