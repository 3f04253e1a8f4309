#pragma once

#include "binary/function_bounds.h"
#include "btf/kernel_memory.h"
#include "types/function_accesses.h"

namespace addrtop::types {

// Tells the type and member that the running kernel's instructions access. A function is read and
// analysed when one of its instructions is first asked for.
class KernelAccessTypes {
 public:
  struct Found {
    Bounds instruction;
    const TypedAccess* access;
  };

  // `types` must outlive this object.
  KernelAccessTypes(RunningKernel kernel, BtfTypes& types, std::optional<PerCpuLayout> per_cpu)
      : kernel_(std::move(kernel)), names_(types), memory_(types, names_, per_cpu) {}

  // For the instruction whose first byte, or else whose last, is at an address. Nothing for code
  // that is not analysed.
  std::optional<Found> find(u64 byte, bool is_last);

 private:
  FunctionAccesses analyse(const RunningKernel::Function& function);

  RunningKernel kernel_;
  MemberNames names_;
  KernelMemory memory_;
  std::unordered_map<u64, FunctionAccesses> functions_;  // by start
  std::set<TypedAccess> accesses_;
};

}  // namespace addrtop::types
