#pragma once

#include <cstdint>
#include <vector>

namespace test {

struct StoredChain {
  std::uint64_t address;
  std::vector<std::uint64_t> frames;  // the user's
  bool is_broken;
  bool has_kernel_frames;
  bool has_private_state;  // registers, or a copy of the stack
};

// Of each sample in addrtop.data, including what no command prints.
std::vector<StoredChain> read_stored_chains();

}  // namespace test
