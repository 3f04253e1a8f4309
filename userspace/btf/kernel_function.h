#pragma once

#include "btf/kernel_memory.h"
#include "types/function_facts.h"

namespace addrtop::types {

// A kernel function, of which BTF tells the parameters, and the results of those that it calls.
class KernelFunction final : public FunctionFacts {
 public:
  KernelFunction(const RunningKernel& kernel, KernelMemory& memory, std::string_view name,
                 const decode::FunctionCode& code);

  std::vector<Claim> claims_on_entry(u32 index) override;
  // Its computed jumps are calls as a rule, and the blocks without a way in belong to static keys
  // and to the handling of faults.
  [[nodiscard]] bool has_jump_tables() const override { return false; }
  std::optional<bool> returns(u32 call) override;
  std::vector<Value> results_of(u32 call, const Value& target, const State& before) override;

  // Whether a breakpoint, as that of a kprobe, hides the start of an instruction.
  [[nodiscard]] bool has_breakpoint() const;

 private:
  const Type* prototype_of(std::string_view name);
  const std::string& callee_of(u32 call);
  void ignore_tracer();

  const RunningKernel& kernel_;
  KernelMemory& memory_;
  const Type* prototype_;                         // null if it is unknown
  std::unordered_map<u64, std::string> callees_;  // by address; empty for unknown code
};

}  // namespace addrtop::types
