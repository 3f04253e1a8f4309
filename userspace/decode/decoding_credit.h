#pragma once

#include <algorithm>
#include <cstdint>

#include "model/integers.h"

namespace addrtop::decode {

// The bytes of code that may still be decoded. Each recipe earns a few, which bounds the mean cost
// of one where the code in use is larger than what is kept of it.
class DecodingCredit {
 public:
  // Returns whether any is left.
  bool earn() {
    bytes_ = std::min(bytes_ + for_each_recipe, most);
    return bytes_ > 0;
  }
  void spend(u64 bytes) { bytes_ -= static_cast<std::int64_t>(bytes); }

 private:
  static constexpr std::int64_t for_each_recipe = 256;
  static constexpr std::int64_t most = std::int64_t{2} << 20;

  std::int64_t bytes_ = most;
};

}  // namespace addrtop::decode
