#pragma once

#include <functional>
#include <string>
#include <vector>

#include "decode/instruction.h"

namespace addrtop::types {

// What the types of a kernel's accesses take beside its BTF.
struct RunningKernel {
  // A function of the kernel's own image. Those of modules and of BPF programs are not.
  struct Function {
    u64 start;
    u64 size;
    std::string name;
  };

  decode::Isa isa = decode::own_isa;
  std::function<std::optional<Function>(u64 address)> function_at{};
  // Gives the bytes as they are now, with the kernel's patches, and fewer if there are no more.
  std::function<std::vector<u8>(u64 address, u64 size)> read{};
  // Whether BTF's type for a name is sure to be that of the function which has it.
  std::function<bool(std::string_view name)> has_true_prototype{};
};

}  // namespace addrtop::types
