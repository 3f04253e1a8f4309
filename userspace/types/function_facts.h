#pragma once

#include "decode/function_code.h"
#include "types/computed_pointer.h"

namespace addrtop::types {

// A register's value just before an instruction.
struct Claim {
  u32 instruction;
  decode::Register holder;
  Value value;
};

// A variable, or a piece of one, that lies on the stack during some instructions.
struct OnStack {
  u32 first;
  u32 end;
  decode::Register base;  // no_register stands for the canonical frame address
  i64 offset;
  u64 size;
  Value variable;  // a pointer to its first byte there
};

// What is known of one function before its data flow is followed. Instructions go by their indexes.
class FunctionFacts {
 public:
  // A register, and its offset from the canonical frame address.
  using FrameBase = std::pair<decode::Register, i64>;

  FunctionFacts(const decode::FunctionCode& code, Language language);
  FunctionFacts(const FunctionFacts&) = delete;
  FunctionFacts& operator=(const FunctionFacts&) = delete;
  virtual ~FunctionFacts() = default;

  [[nodiscard]] const decode::FunctionCode& code() const { return code_; }
  [[nodiscard]] Language language() const { return language_; }
  [[nodiscard]] std::span<const decode::Instruction> instructions() const { return instructions_; }
  [[nodiscard]] u64 address_of(u32 index) const { return code_.start() + code_.offset_of(index); }

  // What registers hold at an instruction to which no known way leads, such as the first.
  virtual std::vector<Claim> claims_on_entry(u32 index) = 0;
  [[nodiscard]] virtual std::span<const Claim> claims_at(u32 /*index*/) const { return {}; }
  [[nodiscard]] virtual std::span<const OnStack> on_stack() const { return {}; }
  [[nodiscard]] virtual std::span<const ComputedPointer> computed_pointers() const { return {}; }
  // The class whose inlined constructor the instruction belongs to, if it is the user's.
  [[nodiscard]] virtual const Type* constructed_at(u32 /*index*/) const { return nullptr; }
  virtual std::optional<FrameBase> frame_base_at(u32 /*index*/) { return {}; }
  // Whether the blocks to which no known way leads are the targets of its computed jumps.
  [[nodiscard]] virtual bool has_jump_tables() const = 0;

  // Whether control goes on after a call. Of a call to unknown code, that is not known.
  virtual std::optional<bool> returns(u32 call) = 0;
  // The values of the result registers after a call, in their order. The registers after these keep
  // theirs. `target` is the pointer through which the call goes, if there is one.
  virtual std::vector<Value> results_of(u32 call, const Value& target, const State& before) = 0;

 protected:
  // For an instruction that is known to have no effect on the function's values.
  void ignore(u32 index) {
    decode::Instruction nothing;
    nothing.length = instructions_[index].length;
    nothing.clobbered = 0;
    instructions_[index] = nothing;
  }

 private:
  const decode::FunctionCode& code_;
  Language language_;
  std::vector<decode::Instruction> instructions_;
};

inline FunctionFacts::FunctionFacts(const decode::FunctionCode& code, Language language)
    : code_(code), language_(language) {
  instructions_.reserve(code.size());
  for (u32 index = 0; index < code.size(); ++index)
    instructions_.push_back(code.instruction(index));
}

}  // namespace addrtop::types
