#include "unwind/frame_rule.h"

#include <dwarf.h>

namespace addrtop::unwind {
namespace {

// Knows what compilers, linkers and the C library put in unwind tables; anything else has no value.
class Evaluator {
 public:
  Evaluator(const Registers& registers, const StackCopy& stack, std::optional<u64> frame_address)
      : registers_(registers), stack_(stack), frame_address_(frame_address) {}

  std::optional<u64> value_of(const Expression& expression) {
    depth_ = 0;
    for (const Operation& operation : expression) {
      if (!run(operation)) return {};
    }
    return pop();
  }

 private:
  bool push(std::optional<u64> value, u64 addend = 0) {
    if (!value || depth_ == values_.size()) return false;
    values_[depth_++] = *value + addend;
    return true;
  }

  std::optional<u64> pop() { return depth_ == 0 ? std::nullopt : std::optional(values_[--depth_]); }

  bool run(const Operation& operation) {
    const auto [code, first, second] = operation;
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31) return push(code - DW_OP_lit0);
    if (code >= DW_OP_const1u && code <= DW_OP_consts) return push(first);
    if (code >= DW_OP_breg0 && code <= DW_OP_breg31)
      return push(registers_.get(code - DW_OP_breg0), first);
    if (code == DW_OP_bregx) return push(registers_.get(first), second);
    if (code == DW_OP_regx) return push(registers_.get(first));
    if (code == DW_OP_call_frame_cfa) return push(frame_address_);

    const auto top = pop();
    if (!top) return false;
    if (code == DW_OP_plus_uconst) return push(top, first);
    if (code == DW_OP_deref) return push(stack_.at(*top));
    if (code == DW_OP_drop) return true;
    const auto below = pop();
    return below && push(combined(code, *below, *top));
  }

  static std::optional<u64> combined(u8 code, u64 left, u64 right) {
    switch (code) {
      case DW_OP_plus: return left + right;
      case DW_OP_minus: return left - right;
      case DW_OP_mul: return left * right;
      case DW_OP_and: return left & right;
      case DW_OP_shl: return right < 64 ? left << right : 0;
      case DW_OP_ge: return static_cast<__s64>(left) >= static_cast<__s64>(right) ? 1 : 0;
      default: return {};
    }
  }

  const Registers& registers_;
  const StackCopy& stack_;
  std::optional<u64> frame_address_;
  std::array<u64, 8> values_{};
  std::size_t depth_ = 0;
};

}  // namespace

void FrameRule::apply(const Architecture& architecture, const StackCopy& stack,
                      Registers& registers) const {
  const Registers callee = registers;
  const auto frame = Evaluator(callee, stack, {}).value_of(frame_address);
  Evaluator evaluator(callee, stack, frame);

  // A return address that is still in its register stays there, unless that is the pc itself.
  const u64 link = return_register == architecture.pc ? 0 : u64{1} << return_register;
  registers.keep_only(architecture.kept_by_calls | link);
  registers.set(architecture.sp, frame);
  for (const Saved& each : saved) {
    auto value = evaluator.value_of(each.where);
    if (value && !each.is_value) {
      // In an epilogue, the tables go on naming the place from which a register has been popped.
      if (*value < stack.start && each.number != return_register) continue;
      value = stack.at(*value);
    }
    registers.set(each.number, value);
  }
  const auto address = registers.get(return_register);
  // After a call the link register is no longer the caller's own.
  if (!is_signal_frame) registers.set(return_register, {});
  registers.set(architecture.pc,
                address ? std::optional(*address & architecture.address_mask) : std::nullopt);
}

}  // namespace addrtop::unwind
