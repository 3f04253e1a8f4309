#pragma once

#include "decode/function_code.h"
#include "types/dwarf_memory.h"
#include "types/function_facts.h"

namespace addrtop::types {

// What DWARF says of the registers, the stack and the calls of one function, with all that is
// inlined into it. Instructions go by their indexes.
class FunctionVariables {
 public:
  FunctionVariables(DwarfMemory& memory, Dwarf_Die function, const decode::FunctionCode& code,
                    std::span<const decode::Instruction> instructions, decode::Register sp);

  // A claim is repeated where ways meet and where its register changes, and not in between.
  [[nodiscard]] std::span<const Claim> claims_at(u32 instruction) const {
    return {claims_.begin() + first_claims_[instruction],
            claims_.begin() + first_claims_[instruction + 1]};
  }
  [[nodiscard]] std::span<const OnStack> on_stack() const { return on_stack_; }
  [[nodiscard]] std::span<const ComputedPointer> computed_pointers() const { return computed_; }
  [[nodiscard]] const Type* constructed_at(u32 instruction) const {
    return constructed_.empty() ? nullptr : constructed_[instruction];
  }
  // The function that is called by the instruction before `return_address`, if DWARF says.
  [[nodiscard]] std::optional<Dwarf_Die> callee_before(u64 return_address) const;

 private:
  class Collector;

  std::vector<Claim> claims_;
  std::vector<u32> first_claims_;
  std::vector<OnStack> on_stack_;
  std::vector<ComputedPointer> computed_;
  std::vector<const Type*> constructed_;  // by instruction; empty without any constructor
  std::unordered_map<u64, Dwarf_Die> callees_;
};

}  // namespace addrtop::types
