#pragma once

#include <string>
#include <vector>

namespace addrtop {

// The names that one binary could not give.
struct NameGap {
  // What was missing, from the worst to the least.
  enum class Kind { binary, symbols, debug_info };

  std::string path;
  Kind kind;
  double share;  // of all names that were asked for
};

}  // namespace addrtop
