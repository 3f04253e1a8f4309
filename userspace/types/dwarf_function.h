#pragma once

#include "types/function_variables.h"

namespace addrtop::types {

// A function as its DWARF and its unwind table describe it.
class DwarfFunction final : public FunctionFacts {
 public:
  DwarfFunction(Binary& binary, DwarfMemory& memory, Dwarf_Die entry,
                const decode::FunctionCode& code);

  std::vector<Claim> claims_on_entry(u32 index) override;
  [[nodiscard]] std::span<const Claim> claims_at(u32 index) const override {
    return variables_.claims_at(index);
  }
  [[nodiscard]] std::span<const OnStack> on_stack() const override { return variables_.on_stack(); }
  [[nodiscard]] std::span<const ComputedPointer> computed_pointers() const override {
    return variables_.computed_pointers();
  }
  [[nodiscard]] const Type* constructed_at(u32 index) const override {
    return variables_.constructed_at(index);
  }
  std::optional<FrameBase> frame_base_at(u32 index) override;
  [[nodiscard]] bool has_jump_tables() const override { return true; }
  std::optional<bool> returns(u32 call) override;
  std::vector<Value> results_of(u32 call, const Value& target, const State& before) override;

 private:
  std::optional<Dwarf_Die> known_callee(u32 index);

  Binary& binary_;
  DwarfMemory& memory_;
  FunctionVariables variables_;
  Value own_object_;
};

}  // namespace addrtop::types
