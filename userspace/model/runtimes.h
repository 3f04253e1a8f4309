#pragma once

#include <array>

#include "model/process_table.h"

namespace addrtop {

// Whose JIT makes a process's generated code.
enum class Runtime { java, node, other };

// Tells the runtimes of processes by the files that they have loaded.
class Runtimes {
 public:
  explicit Runtimes(const ProcessTable& processes) : processes_(processes) {}

  Runtime of(u32 pid);

 private:
  struct Known {
    u32 pid = 0;
    u64 exec_count = 0;
    std::size_t mappings = 0;
    Runtime runtime = Runtime::other;
  };

  const ProcessTable& processes_;
  std::array<Known, 64> known_{};  // by a hash of the pid
};

}  // namespace addrtop
