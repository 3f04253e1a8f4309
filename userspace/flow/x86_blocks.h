#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>

#include "model/integers.h"

namespace addrtop::flow {

// Instructions that run one after the other, up to a branch. Offsets count from the first.
struct Block {
  enum class End : u8 {
    goes_on,  // the bytes at hand have ended
    undecodable,
    condition,
    jump,
    call,
    indirect_jump,
    indirect_call,
    near_return,
    far_transfer,
  };

  End end = End::undecodable;
  u32 last = 0;
  u32 size = 0;
  u64 target = 0;  // of a direct branch; it may wrap round
};

// Finds x86 blocks, each once. It knows them by the place of their bytes, which must not change.
class X86Blocks {
 public:
  const Block& at(std::span<const u8> code, bool is_32_bit);
  void clear() { known_.clear(); }

 private:
  std::unordered_map<std::uintptr_t, Block> known_;
};

}  // namespace addrtop::flow
